/* The steps for B-splines. body.h includes this file. `de_boor` and `place` are inlined a second
 * time for cubic splines, the usual case, so that their arrays then stay in registers. */

#if defined(__GNUC__)
#define EXPANDED STEP __attribute__((always_inline))
#else
#define EXPANDED STEP
#endif

/* For each x, find the index of the last of `count` increasing `starts` that is at most x, or 0 if
 * there is none. Write it to `found` as a double and to `numbers` as an integer. */
STEP void find_intervals(const double *starts, ptrdiff_t count, const double *x, double *found,
                         int32_t *numbers, ptrdiff_t n) {
    if (count <= 8 * W) { /* For few intervals, a vector scan beats a binary search per lane. */
        const vec zero = v_set(0);
#define COUNT(EACH) { \
        vec t[4], last[4]; \
        EACH(t[u] = v_load(x + i + u * W); last[u] = zero) \
        for (ptrdiff_t k = 1; k < count; k++) { \
            const vec start = v_set(starts[k]), number = v_set((double)k); \
            EACH(last[u] = v_if_le(start, t[u], number, last[u])) \
        } \
        EACH(v_store(found + i + u * W, last[u])) }
        OVER_TILE(COUNT)
        for (i = 0; i < n; i++) numbers[i] = (int32_t)found[i];
        return;
    }
    for (ptrdiff_t i = 0; i < n; i++) numbers[i] = 0;
    for (int32_t left = (int32_t)count; left > 1; left -= left / 2) {
        const int32_t half = left / 2;
        for (ptrdiff_t i = 0; i < n; i += W) EACH_LANE
            numbers[i + lane] += half & -(int32_t)(starts[numbers[i + lane] + half] <= x[i + lane]);
    }
    for (ptrdiff_t i = 0; i < n; i++) found[i] = numbers[i];
}

/* Write the degree + 1 B-splines from number first[i] on at each x[i], by de Boor's recurrence. */
EXPANDED void de_boor(const double *knots, ptrdiff_t degree, const int32_t *first, const double *x,
                      double *out, ptrdiff_t pitch, const char *ahead, ptrdiff_t fetched,
                      ptrdiff_t n) {
    const vec zero = v_set(0), one = v_set(1);
    for (ptrdiff_t i = 0; i < n; i += W) {
        const double *at[W];
        const vec point = v_load(x + i);
        vec t[2 * OF_MAX_SPLINE_DEGREE], h[OF_MAX_SPLINE_DEGREE + 1];
        EACH_LANE at[lane] = knots + first[i + lane] + 1;
        for (ptrdiff_t k = 0; k + 4 <= 2 * degree; k += 4) v_gather4(at, k, t + k);
        if (degree % 2) v_gather2(at, 2 * degree - 2, t + 2 * degree - 2);
        h[0] = one;
        for (ptrdiff_t j = 1; j <= degree; j++) {
            vec carried = zero;
            for (ptrdiff_t r = 0; r < j; r++) {
                const vec low = t[degree + r - j], high = t[degree + r];
                const vec width = v_if_le(high, low, v_set(INFINITY), v_sub(high, low));
                const vec share = v_div(h[r], width);
                h[r] = v_fma(share, v_sub(high, point), carried);
                carried = v_mul(share, v_sub(point, low));
            }
            h[j] = carried;
        }
        for (ptrdiff_t r = 0; r <= degree; r++) v_store(out + r * pitch + i, h[r]);
        for (ptrdiff_t k = i * fetched; k < (i + W) * fetched; k += 64) of_prefetch_later(ahead + k);
    }
}

/* Evaluate the B-splines at each x, clamped to [low, high]. The first row of `out` receives the
 * number of the first spline that may be non-zero there, and the next degree + 1 rows the values of
 * the splines from that one on. The rows are `pitch` doubles apart. Return whether any x was
 * clamped or NaN.
 *
 * During its divisions this step prefetches `fetched` bytes from `ahead` for each x, so that the
 * consumer finds its destination in cache.
 *
 * As in SciPy, the first and last intervals extrapolate beyond the knots, and an interval between
 * equal knots gives zeros. */
STEP int splines(const double *knots, ptrdiff_t n_knots, ptrdiff_t degree, double low, double high,
                 const double *x, double *out, ptrdiff_t pitch, const char *ahead,
                 ptrdiff_t fetched, ptrdiff_t n) {
    double held[OF_MAX_TILE], lanes[W];
    int32_t first[OF_MAX_TILE];
    const vec one = v_set(1);
    vec moved = v_set(0);
    for (ptrdiff_t i = 0; i < n; i += W) {
        const vec point = v_load(x + i);
        moved = v_if_le(v_set(low), point, v_if_le(point, v_set(high), moved, one), one);
        v_store(held + i, v_min(v_set(high), v_max(v_set(low), point)));
    }
    find_intervals(knots + degree, n_knots - 2 * degree - 1, held, out, first, n);
    if (degree == 3) de_boor(knots, 3, first, held, out + pitch, pitch, ahead, fetched, n);
    else de_boor(knots, degree, first, held, out + pitch, pitch, ahead, fetched, n);
    v_store(lanes, moved);
    EACH_LANE if (lanes[lane] != 0) return 1;
    return 0;
}

/* Run the loop of `scatter`. numbers[k + size - 1] is the number of the spline in rows[k]. */
EXPANDED void place(const double *found, ptrdiff_t pitch, ptrdiff_t size, const double *numbers,
                    double *const *rows, ptrdiff_t count, ptrdiff_t n) {
    const vec zero = v_set(0), one = v_set(1);
    for (ptrdiff_t i = 0; i < n; i += W) {
        /* At step k of the loop below, pending[r] holds the sum so far for rows[k + r]. */
        vec values[OF_MAX_SPLINE_DEGREE + 1], pending[OF_MAX_SPLINE_DEGREE + 2];
        const vec first = v_load(found + i);
        for (ptrdiff_t r = 0; r < size; r++) {
            values[r] = v_load(found + (r + 1) * pitch + i);
            pending[r + 1] = zero;
        }
        for (ptrdiff_t k = 1 - size; k < count; k++) {
            const vec distance = v_abs(v_sub(first, v_set(numbers[k + size - 1])));
            const vec is_first = v_if_le(distance, zero, one, zero);
            for (ptrdiff_t r = 0; r < size; r++)
                pending[r] = v_fma(is_first, values[r], pending[r + 1]);
            if (k >= 0) v_store(rows[k] + i, pending[0]);
        }
    }
}

/* Expand the output of `splines` to one row per spline, for `count` splines from number `start` on.
 * `count` is at most OF_MAX_PANEL. `found` holds that output, with `size` values for each x. The
 * splines are numbered modulo `period`. */
STEP void scatter(const double *found, ptrdiff_t pitch, ptrdiff_t size, ptrdiff_t period,
                  ptrdiff_t start, double *const *rows, ptrdiff_t count, ptrdiff_t n) {
    double numbers[OF_MAX_PANEL + OF_MAX_SPLINE_DEGREE];
    ptrdiff_t number = start - size + 1;
    for (; number < 0; number += period) {}
    for (ptrdiff_t k = 0; k < count + size - 1; k++) {
        numbers[k] = (double)number;
        number = number + 1 == period ? 0 : number + 1;
    }
    if (size == 4) place(found, pitch, 4, numbers, rows, count, n);
    else place(found, pitch, size, numbers, rows, count, n);
}
