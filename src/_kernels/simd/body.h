/* The steps that steps.h declares, written once for all instruction sets. The file that includes
 * this one must first define these primitives:
 *
 *   vec, W                         the vector type, and its number of lanes
 *   STEP, ISA_NAME                 the prefix of every function; the instruction set's name
 *   v_set v_load v_store           broadcast, unaligned load and unaligned store
 *   v_stream v_fence               a vector-aligned store that bypasses the cache, and its fence
 *   v_store_float v_stream_float   v_store and v_stream, after rounding to float
 *   v_add v_sub v_mul v_div v_sqrt
 *   v_fma(a, b, c) v_fms(a, b, c)  a * b + c and a * b - c
 *   v_min(a, b) v_max(a, b)        minimum and maximum; b if either is NaN
 *   v_if_le(a, b, yes, no)         a <= b ? yes : no, which is `no` if a or b is NaN
 *   v_and(a, bits)                 bitwise AND of each lane with `bits`
 *   v_keys(out, size, sign, base, shift)
 *                                  out = (bits of size - base) >> shift, inverted where sign < 0
 *   v_count4(counts, v, x)         adds to counts[lane] how many of four vectors are <= x there
 *   v_gather2(at, offset, v)       sets each lane of v[j] to at[lane][offset + j], for j < 2
 *   v_gather4(at, offset, v)       v_gather2 for j < 4; needed only if OWN_GATHER4 is defined
 *   v_scatter4(out, pitch, v)      stores v[0..3] as one row per lane, `pitch` bytes apart
 *   v_scatter4_float               v_scatter4, after rounding to float */
#include <float.h>
#include <math.h>

/* OVER_TILE runs BODY on four vectors at a time, and then on the remaining ones singly. It passes
 * FOUR or ONE, which repeat a statement for each vector `u`. Four vectors in flight hide the
 * latency of a chain of multiply-adds. */
#define FOUR(statement) \
    { enum { u = 0 }; statement; } { enum { u = 1 }; statement; } \
    { enum { u = 2 }; statement; } { enum { u = 3 }; statement; }
#define ONE(statement) { enum { u = 0 }; statement; }
#define OVER_TILE(BODY) \
    ptrdiff_t i = 0; \
    for (; i + 4 * W <= n; i += 4 * W) BODY(FOUR) \
    for (; i < n; i += W) BODY(ONE)

#if defined(__GNUC__)
#define UNROLLED _Pragma("GCC unroll 8")
#else
#define UNROLLED
#endif
#define EACH_LANE UNROLLED for (int lane = 0; lane < W; lane++)

/* Steps that are bound by arithmetic prefetch one byte from `ahead` for each byte that they write,
 * so that the consumer finds its destination in cache. */
#define FETCH_AHEAD \
    if (u * W % 8 == 0) of_prefetch_later(ahead + u * W * 8); \
    if (u == 3) ahead += 4 * W * 8

STEP vec v_abs(vec x) { return v_and(x, ~(UINT64_C(1) << 63)); }

#ifndef OWN_GATHER4
STEP void v_gather4(const double *const *at, ptrdiff_t offset, vec *v) {
    v_gather2(at, offset, v);
    v_gather2(at, offset + 2, v + 2);
}
#endif

/* Return OF_SAW_INFINITY if any x is infinite, or else OF_SAW_NAN if any is NaN, or else 0. */
STEP int survey(const double *x, ptrdiff_t n) {
    /* x * 0 is NaN for NaN and infinity alike, so finite tiles need only this loop. */
    vec zero = v_set(0), probe[4] = {zero, zero, zero, zero};
#define PROBE(EACH) { EACH(probe[u] = v_fma(v_load(x + i + u * W), zero, probe[u])) }
    OVER_TILE(PROBE)
    double lanes[W], total = 0;
    v_store(lanes, v_add(v_add(probe[0], probe[1]), v_add(probe[2], probe[3])));
    EACH_LANE total += lanes[lane];
    if (total == 0) return 0;

    vec largest = zero;
    for (i = 0; i < n; i += W) largest = v_max(v_abs(v_load(x + i)), largest);
    v_store(lanes, largest);
    EACH_LANE if (lanes[lane] > DBL_MAX) return OF_SAW_INFINITY;
    return OF_SAW_NAN;
}

/* Widen the range from *low to *high to include every x that is not NaN. */
STEP void extend(const double *x, ptrdiff_t n, double *low, double *high) {
    vec least[4], most[4];
    FOUR(least[u] = v_set(*low); most[u] = v_set(*high))
#define EXTEND(EACH) { \
        EACH(const vec value = v_load(x + i + u * W); \
             least[u] = v_min(value, least[u]); most[u] = v_max(value, most[u])) }
    OVER_TILE(EXTEND)
    double lows[W], highs[W];
    v_store(lows, v_min(v_min(least[0], least[1]), v_min(least[2], least[3])));
    v_store(highs, v_max(v_max(most[0], most[1]), v_max(most[2], most[3])));
    EACH_LANE {
        lows[0] = lows[lane] < lows[0] ? lows[lane] : lows[0];
        highs[0] = highs[lane] > highs[0] ? highs[lane] : highs[0];
    }
    *low = lows[0];
    *high = highs[0];
}

/* Write the bucket of each x, which must lie in the buckets' range, as `of_bucket` computes it. */
STEP void v_buckets(const of_buckets *buckets, vec x, int64_t *out) {
    const vec offset = v_sub(x, v_set(buckets->centre));
    const vec size = v_add(v_abs(offset), v_set(buckets->spread));
    v_keys(out, size, offset, of_bits(buckets->spread), buckets->shift);
}

/* Write the number of each x's bucket to `bins`, from 1 to `count`, or 0 for NaN. A value outside
 * the buckets' range counts as its nearer end. Widen range[0] and range[1] to include every x, and
 * return how many x are not NaN. */
STEP ptrdiff_t bucket(const of_buckets *buckets, ptrdiff_t count, const double *x, uint16_t *bins,
                      double *range, ptrdiff_t n) {
    const of_buckets own = *buckets;
    const vec low = v_set(own.low), high = v_set(own.high);
    const uint16_t lowest = (uint16_t)of_bucket(&own, own.low), last = (uint16_t)(count - 1);
    int64_t index[OF_MAX_TILE];
    ptrdiff_t size = n;
    extend(x, n, range, range + 1);
    for (ptrdiff_t i = 0; i < n; i += W)
        v_buckets(&own, v_min(high, v_max(v_load(x + i), low)), index + i);
    for (ptrdiff_t i = 0; i < n; i++) { /* The compiler vectorises this loop. */
        const uint16_t number = (uint16_t)((uint16_t)index[i] - lowest);
        bins[i] = (uint16_t)((number < last ? number : last) + 1);
    }
    if (survey(x, n))
        for (ptrdiff_t i = 0; i < n; i++) {
            bins[i] = x[i] == x[i] ? bins[i] : 0;
            size -= x[i] != x[i];
        }
    return size;
}

/* Replace each bin b from 1 on by 3b - 2, 3b - 1 or 3b, as x is below, at or above pivots[b - 1].
 * Bin 0, of NaN, stays. `n` may be any number up to OF_MAX_TILE. The compiler vectorises the second
 * loop. */
STEP void split_at_pivots(const double *pivots, const double *x, uint16_t *bins, ptrdiff_t n) {
    double own[OF_MAX_TILE];
    UNROLLED for (ptrdiff_t i = 0; i < n; i++) own[i] = pivots[bins[i] - (bins[i] > 0)];
    for (ptrdiff_t i = 0; i < n; i++)
        bins[i] = (uint16_t)(3 * bins[i] - (int64_t)(x[i] < own[i]) - (int64_t)(x[i] <= own[i]));
}

/* Do what `interpolate` does, without its search, for a `map` of two points. */
STEP void ramp(const of_piecewise *map, const double *x, double *y, ptrdiff_t n) {
    const vec x0 = v_set(map->xs[0]), y0 = v_set(map->ys[0]);
    const vec x1 = v_set(map->xs[1]), y1 = v_set(map->ys[1]);
    const vec width = v_sub(x1, x0), rise = v_sub(y1, y0);
    for (ptrdiff_t i = 0; i < n; i += W) {
        const vec clamped = v_min(x1, v_max(x0, v_load(x + i)));
        const vec line = v_fma(v_div(v_sub(clamped, x0), width), rise, y0);
        v_store(y + i, v_if_le(x1, clamped, y1, line));
    }
}

/* Set y to the piecewise linear function `map` of x. NaN stays NaN. */
STEP void interpolate(const of_piecewise *map, const double *x, double *y, ptrdiff_t n) {
    const of_buckets buckets = map->buckets;
    const vec low = v_set(buckets.low), high = v_set(buckets.high);
    const double *xs = map->xs, *ys = map->ys;
    const uint16_t *first = map->first;
    int64_t index[OF_MAX_TILE];

    /* Short passes over the tile keep many cache misses in flight. */
    for (ptrdiff_t i = 0; i < n; i += W) {
        const vec clamped = v_min(high, v_max(low, v_load(x + i)));
        v_store(y + i, clamped);
        v_buckets(&buckets, v_max(clamped, low), index + i);
    }
    for (ptrdiff_t i = 0; i < n; i += W) EACH_LANE index[i + lane] = first[index[i + lane]];
    if (map->first_shift)
        for (ptrdiff_t i = 0; i < n; i++) index[i] <<= map->first_shift;
    for (ptrdiff_t half = map->reach; half >= 4; half /= 2)
        for (ptrdiff_t i = 0; i < n; i += W) EACH_LANE
            index[i + lane] += half & -(ptrdiff_t)(xs[index[i + lane] + half] <= y[i + lane]);
    for (ptrdiff_t i = 0; i < n; i += W) {
        const double *at[W];
        vec next[4];
        EACH_LANE at[lane] = xs + index[i + lane];
        v_gather4(at, 1, next);
        v_count4(index + i, next, v_load(y + i));
    }
    for (ptrdiff_t i = 0; i < n; i += W) {
        const double *at[W];
        vec x01[2], y01[2];
        EACH_LANE at[lane] = xs + index[i + lane];
        v_gather2(at, 0, x01);
        v_gather2(at, ys - xs, y01);
        /* A jump at x = 0 is a segment of subnormal width, and dividing by that is slow on some
         * CPUs. So a value that is exactly on a point is divided by 1 instead. */
        vec past = v_sub(v_load(y + i), x01[0]);
        vec part = v_div(past, v_if_le(past, v_set(0), v_set(1), v_sub(x01[1], x01[0])));
        v_store(y + i, v_fma(part, v_sub(y01[1], y01[0]), y01[0]));
    }
}

/* Return, in each lane, the polynomial of d whose OF_CURVE_TERMS coefficients are at at[lane]. */
STEP vec v_horner(const double *const *at, vec d) {
    vec c[OF_CURVE_TERMS];
    v_gather4(at, 0, c);
    v_gather4(at, 4, c + 4);
    vec sum = c[OF_CURVE_TERMS - 1];
    UNROLLED for (int k = OF_CURVE_TERMS - 2; k >= 0; k--) sum = v_fma(sum, d, c[k]);
    return sum;
}

/* Set y to the function `table` of u, which is in [0, 1]. NaN stays NaN. */
STEP void curve(const of_curve *table, const double *u, double *y, ptrdiff_t n) {
    const uint64_t piece_bits = ~UINT64_C(0) << OF_CURVE_SHIFT;
    const uint64_t base = of_bits(table->floor) & piece_bits;
    const vec floor_ = v_set(table->floor), one = v_set(1), half = v_set(0.5);
    int64_t piece[OF_MAX_TILE];

    for (ptrdiff_t i = 0; i < n; i += W) {
        vec x = v_load(u + i);
        vec distance = v_max(v_min(x, v_sub(one, x)), floor_);
        v_keys(piece + i, distance, v_sub(half, x), base, OF_CURVE_SHIFT);
        v_store(y + i, v_if_le(x, x, v_sub(distance, v_and(distance, piece_bits)), x));
    }
    for (ptrdiff_t i = 0; i < n; i += W) {
        const double *at[W];
        EACH_LANE at[lane] = table->pieces + piece[i + lane] * OF_CURVE_TERMS;
        v_store(y + i, v_horner(at, v_load(y + i)));
    }
}

/* Set y to `inside` where low <= x <= high, and to `outside` elsewhere and for NaN. */
STEP void within(const double *x, double low, double high, double inside, double outside,
                 double *y, ptrdiff_t n) {
    const vec yes = v_set(inside), no = v_set(outside);
    for (ptrdiff_t i = 0; i < n; i += W) {
        vec value = v_load(x + i);
        v_store(y + i, v_if_le(v_set(low), value, v_if_le(value, v_set(high), yes, no), no));
    }
}

/* Set y to 0 where keep <= 0, and to x elsewhere. */
STEP void mask(const double *x, const double *keep, double *y, ptrdiff_t n) {
    const vec zero = v_set(0);
    for (ptrdiff_t i = 0; i < n; i += W)
        v_store(y + i, v_if_le(v_load(keep + i), zero, zero, v_load(x + i)));
}

/* Set y = (x - origin) * scale + onto. */
STEP void add(const double *x, double origin, double scale, const double *onto, double *y,
              ptrdiff_t n) {
    const vec from = v_set(origin), times = v_set(scale);
    for (ptrdiff_t i = 0; i < n; i += W)
        v_store(y + i, v_fma(v_sub(v_load(x + i), from), times, v_load(onto + i)));
}

/* Set y to x modulo the period, in [0, period]. Adding and subtracting `whole` rounds to an
 * integer. Beyond 2^51 periods x has no phase left, and only the clamping keeps y in range. */
STEP void wrap(const double *x, double period, double *y, ptrdiff_t n) {
    const vec zero = v_set(0), length = v_set(period), back = v_set(-period);
    const vec whole = v_set(0x1.8p52), far = v_set(period < 1e290 ? period * 0x1p51 : DBL_MAX);
    for (ptrdiff_t i = 0; i < n; i += W) {
        vec value = v_max(v_sub(zero, far), v_min(far, v_load(x + i)));
        vec turns = v_sub(v_add(v_div(value, length), whole), whole);
        vec rest = v_fma(turns, back, value);
        rest = v_add(rest, v_if_le(zero, rest, zero, length));
        v_store(y + i, v_max(zero, v_min(length, rest)));
    }
}

/* Write p[1] to p[count] to `rows`, where p[k+1] = (a x + b) p[k] - c p[k-1] with (a, b, c) from
 * row k of `abc`, p[-1] = before and p[0] = start. The last two polynomials are left in `state` and
 * `state + n`, which may be the same memory as `before` and `start`. */
STEP void recur(const double *x, const double *before, const double *start, const double *abc,
                double *const *rows, ptrdiff_t count, double *state, const char *ahead,
                ptrdiff_t n) {
#define ADVANCE(EACH, k, older, newer) { \
        const vec a = v_set(abc[3 * (k)]), b = v_set(abc[3 * (k) + 1]); \
        const vec c = v_set(abc[3 * (k) + 2]); \
        double *row = rows[k] + i; \
        EACH(FETCH_AHEAD; older[u] = v_fms(v_fma(a, t[u], b), newer[u], v_mul(c, older[u])); \
             v_store(row + u * W, older[u])) }
#define SAVE(EACH, older, newer) \
    { EACH(v_store(state + i + u * W, older[u]); v_store(state + n + i + u * W, newer[u])) }
#define RECUR(EACH) { \
        vec t[4], p[4], q[4]; \
        EACH(t[u] = v_load(x + i + u * W); p[u] = v_load(before + i + u * W); \
             q[u] = v_load(start + i + u * W)) \
        ptrdiff_t k = 0; \
        for (; k + 2 <= count; k += 2) { ADVANCE(EACH, k, p, q) ADVANCE(EACH, k + 1, q, p) } \
        if (k < count) { ADVANCE(EACH, k, p, q) SAVE(EACH, q, p) } \
        else SAVE(EACH, p, q) }
    OVER_TILE(RECUR)
}

/* Set rows[k] to `scale` times column k of `table`, interpolated linearly at the fractional row
 * number `position`, which is clamped to [0, last]. This step reads row last + 1 of the table, and
 * touches up to three more columns and `rows` than `count`. */
STEP void lookup(const double *position, const double *scale, const double *table,
                 ptrdiff_t last, ptrdiff_t width, double *const *rows, ptrdiff_t count,
                 ptrdiff_t n) {
    const double *at[OF_MAX_TILE];
    double part[OF_MAX_TILE];
    for (ptrdiff_t i = 0; i < n; i += W)
        v_store(part + i, v_min(v_max(v_load(position + i), v_set(0)), v_set((double)last)));
    for (ptrdiff_t i = 0; i < n; i++) {
        ptrdiff_t whole = (ptrdiff_t)part[i];
        part[i] -= (double)whole;
        at[i] = table + whole * width;
    }
    for (ptrdiff_t i = 0; i < n; i += W) {
        const vec size = v_load(scale + i), upper = v_mul(size, v_load(part + i));
        const vec lower = v_sub(size, upper);
        for (ptrdiff_t k = 0; k < count; k += 4) {
            vec below[4], above[4];
            v_gather4(at + i, k, below);
            v_gather4(at + i, k + width, above);
            FOUR(v_store(rows[k + u] + i, v_fma(upper, above[u], v_mul(lower, below[u]))))
        }
    }
}

/* Set rows[k] = run[k] * (factor * scale), where the rows of `run` are `pitch` doubles apart. */
STEP void multiply(const double *run, ptrdiff_t pitch, const double *factor, double scale,
                   double *const *rows, ptrdiff_t count, const char *ahead, ptrdiff_t n) {
#define MULTIPLY(EACH) { \
        vec f[4]; \
        EACH(f[u] = v_mul(v_load(factor + i + u * W), v_set(scale))) \
        for (ptrdiff_t k = 0; k < count; k++) { \
            const double *from = run + k * pitch + i; \
            double *row = rows[k] + i; \
            EACH(FETCH_AHEAD; v_store(row + u * W, v_mul(v_load(from + u * W), f[u]))) \
        } }
    OVER_TILE(MULTIPLY)
}

STEP void v_store_double(char *to, vec x) { memcpy(to, &x, sizeof x); }

/* Transpose four rows of output at a time, each from left to right in whole vectors. The last
 * vector may overlap the one before it, so `count` must be at least W. */
#define IN_VECTORS(store, size) \
    for (ptrdiff_t i = 0; i < n; i += 4) \
        for (ptrdiff_t next = 0; next < count; next += W) { \
            const ptrdiff_t k = next + W <= count ? next : count - W; \
            vec v[4]; \
            v_gather4((const double *const *)rows + k, i, v); \
            FOUR(store(out + (i + u) * pitch + k * size, v[u])) \
        }
/* Transpose four columns of output at a time, for a `count` below W. The last four columns may
 * overlap the four before them. */
#define IN_FOURS(scatter, size) \
    for (ptrdiff_t i = 0; i < n; i += W) \
        for (ptrdiff_t next = 0; next < count; next += 4) { \
            const ptrdiff_t k = next + 4 <= count ? next : count - 4; \
            vec v[4]; \
            FOUR(v[u] = v_load(rows[k + u] + i)) \
            scatter(out + i * pitch + k * size, pitch, v); \
        }
#define TRANSPOSE(name) \
    STEP void name(double *const *rows, ptrdiff_t count, char *out, ptrdiff_t pitch, ptrdiff_t n)

/* A transposition needs count >= 4, and n a multiple of OF_MAX_LANES. */
TRANSPOSE(transpose64) {
    if (count >= W) IN_VECTORS(v_store_double, 8) else IN_FOURS(v_scatter4, 8)
}

TRANSPOSE(transpose32) {
    if (count >= W) IN_VECTORS(v_store_float, 4) else IN_FOURS(v_scatter4_float, 4)
}

/* A streamed transposition also needs each row of output to be whole cache lines. */
TRANSPOSE(stream_transposed64) { IN_VECTORS(v_stream, 8) }
TRANSPOSE(stream_transposed32) { IN_VECTORS(v_stream_float, 4) }

/* Store `row` past the cache, as doubles (stream64) or floats (stream32). `out` must be aligned to
 * the vector. */
STEP void stream64(const double *row, char *out, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i += W) v_stream(out + i * 8, v_load(row + i));
}

STEP void stream32(const double *row, char *out, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i += W) v_stream_float(out + i * 4, v_load(row + i));
}

/* Stream `count` cache lines to `out`, `pitch` bytes apart, from a contiguous source of any
 * alignment. */
STEP void stream_lines(const char *source, char *out, ptrdiff_t pitch, ptrdiff_t count) {
    for (ptrdiff_t line = 0; line < count; line++)
        UNROLLED for (int i = 0; i < 64; i += W * 8) {
            vec bytes;
            memcpy(&bytes, source + 64 * line + i, sizeof bytes);
            v_stream(out + line * pitch + i, bytes);
        }
}

/* Store `row` as floats. */
STEP void narrow(const double *row, char *out, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i += W) v_store_float(out + i * 4, v_load(row + i));
}

/* Return the bin that `split` puts a key in. */
STEP int64_t bin_of(int64_t key, of_split split) {
    const uint64_t last = split.layout >> 8 & 0xFFFF, shift = split.layout & 63;
    const uint64_t above = (uint64_t)(key > split.low ? key : split.low) - (uint64_t)split.low;
    return (int64_t)((split.layout >> 32) + (above >> shift < last ? above >> shift : last));
}

/* Write the key of each x, and its bin after `depth` levels of splits. The first level has only one
 * split. `n` may be any number up to OF_MAX_TILE. The compiler vectorises the loops that call
 * `bin_of`. */
STEP void sieve(const of_split *const *levels, ptrdiff_t depth, const double *x, int64_t *keys,
                int64_t *bins, ptrdiff_t n) {
    const of_split whole = levels[0][0];
    of_split splits[OF_MAX_TILE];
    for (ptrdiff_t i = 0; i < n; i++) {
        const int64_t key = of_key(x[i]);
        keys[i] = key;
        bins[i] = bin_of(key, whole);
    }
    for (ptrdiff_t d = 1; d < depth; d++) {
        const of_split *level = levels[d];
        UNROLLED for (ptrdiff_t i = 0; i < n; i++) splits[i] = level[bins[i]];
        for (ptrdiff_t i = 0; i < n; i++) bins[i] = bin_of(keys[i], splits[i]);
    }
}

/* Write `n` nearly sorted keys to `out` in sorted order. A key moves by the number of its neighbours
 * that are on the wrong side of it, which takes no branch, and which the compiler vectorises. The
 * OF_NEARLY_SORTED keys before the first must be no greater than any, and those after the last no
 * less. `n` may be any number. */
STEP void finish_sort(const int64_t *keys, int64_t *out, ptrdiff_t n) {
    int64_t moves[OF_MAX_TILE];
    for (ptrdiff_t first = 0; first < n; first += OF_MAX_TILE) {
        const ptrdiff_t count = n - first < OF_MAX_TILE ? n - first : OF_MAX_TILE;
        const int64_t *tile = keys + first;
        for (ptrdiff_t i = 0; i < count; i++) {
            int64_t move = 0;
            UNROLLED for (int k = 1; k < OF_NEARLY_SORTED; k++)
                move += (int64_t)(tile[i + k] < tile[i]) - (int64_t)(tile[i - k] > tile[i]);
            moves[i] = move;
        }
        for (ptrdiff_t i = 0; i < count; i++) out[first + i + moves[i]] = tile[i];
    }
}

/* Order all earlier streaming stores before any later store. */
STEP void fence(void) { v_fence(); }

/* Add weights[k] * rows[k] to `sum`, for each k in increasing order. */
STEP void combine(double *const *rows, ptrdiff_t count, const double *weights, double *sum,
                  ptrdiff_t n) {
#define COMBINE(EACH) { \
        vec total[4]; \
        EACH(total[u] = v_load(sum + i + u * W)) \
        for (ptrdiff_t k = 0; k < count; k++) { \
            const vec weight = v_set(weights[k]); \
            EACH(total[u] = v_fma(weight, v_load(rows[k] + i + u * W), total[u])) \
        } \
        EACH(v_store(sum + i + u * W, total[u])) }
    OVER_TILE(COMBINE)
}

/* Add the inner product of rows[k] and `onto` to the W partial sums at sums[k * W], for each k. */
STEP void project(double *const *rows, ptrdiff_t count, const double *onto, double *sums,
                  ptrdiff_t n) {
#define PROJECT(EACH) { \
        vec total[4]; \
        EACH(total[u] = v_set(0)) \
        for (ptrdiff_t i = 0; i < n; i += W) { \
            const vec value = v_load(onto + i); \
            EACH(total[u] = v_fma(value, v_load(rows[k + u] + i), total[u])) \
        } \
        EACH(v_store(sums + (k + u) * W, v_add(v_load(sums + (k + u) * W), total[u]))) }
    ptrdiff_t k = 0;
    for (; k + 4 <= count; k += 4) PROJECT(FOUR)
    for (; k < count; k++) PROJECT(ONE)
}

/* Add x * y to `sum`. */
STEP void add_product(const double *x, const double *y, double *sum, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i += W)
        v_store(sum + i, v_fma(v_load(x + i), v_load(y + i), v_load(sum + i)));
}

/* Return the inner product of x and y. */
STEP double inner(const double *x, const double *y, ptrdiff_t n) {
    vec zero = v_set(0), sums[4] = {zero, zero, zero, zero};
#define INNER(EACH) { EACH(sums[u] = v_fma(v_load(x + i + u * W), v_load(y + i + u * W), sums[u])) }
    OVER_TILE(INNER)
    double lanes[W];
    v_store(lanes, v_add(v_add(sums[0], sums[1]), v_add(sums[2], sums[3])));
    UNROLLED for (int half = W / 2; half > 0; half /= 2)
        UNROLLED for (int lane = 0; lane < half; lane++) lanes[lane] += lanes[lane + half];
    return lanes[0];
}

#include "series.h"
#include "splines.h"

static const of_steps steps = {
    ISA_NAME, W, survey, extend, bucket, split_at_pivots, ramp, interpolate, curve, within, mask,
    add, wrap, recur, lookup, multiply, transpose64, transpose32, stream_transposed64,
    stream_transposed32, stream64, stream32, stream_lines, narrow, sieve, finish_sort, fence,
    combine, project, angle, clenshaw, polynomial, sum_pieces, project_pieces, windows, outer,
    spread_hats, series, add_product, inner, splines, scatter,
};
