/* The steps that treat many terms of a column as one function: series, piecewise polynomials, and
 * spreading over the nodes of a grid. body.h includes this file. */

/* Set y = arccos(x) * scale, with x clamped to [-1, 1]. */
STEP void angle(const double *x, double scale, double *y, ptrdiff_t n) {
    /* A Chebyshev fit of (arcsin(s) / s - 1) / z in z = s * s <= 1/4, highest power first. */
    static const double fit[13] = {
        0.028757851367421566, -0.014851887071247204, 0.01740087944269402,
        0.005457506718640358, 0.01032281435018578, 0.011479177415184906,
        0.013971212973552933, 0.017352392720869973, 0.02237217294214989,
        0.030381944138531247, 0.04464285714635543, 0.07499999999998433,
        0.16666666666666669,
    };
    const vec one = v_set(1), half = v_set(0.5), pi = v_set(3.141592653589793);
#define ANGLE(EACH) { \
        vec a[4], z[4], p[4]; \
        EACH(a[u] = v_min(v_abs(v_load(x + i + u * W)), one); \
             z[u] = v_if_le(a[u], half, v_mul(a[u], a[u]), v_mul(v_sub(one, a[u]), half)); \
             p[u] = v_set(fit[0])) \
        for (int k = 1; k < 13; k++) { EACH(p[u] = v_fma(p[u], z[u], v_set(fit[k]))) } \
        EACH(vec s = v_if_le(a[u], half, a[u], v_sqrt(z[u])); \
             vec r = v_fma(v_mul(s, z[u]), p[u], s); \
             r = v_if_le(a[u], half, v_sub(v_mul(pi, half), r), v_add(r, r)); \
             r = v_if_le(v_set(0), v_load(x + i + u * W), r, v_sub(pi, r)); \
             v_store(y + i + u * W, v_mul(r, v_set(scale)))) }
    OVER_TILE(ANGLE)
}

/* Add weights[k] * p[k + 1] to `sum` for each k < count, where p are the polynomials of `recur`
 * from p[0] = start. This step reads one row of `abc` past the last. It computes
 *
 *   s[k] = weights[k - 1] + (a[k] x + b[k]) s[k + 1] - c[k + 1] s[k + 2]
 *
 * from the highest k down, and the total is start * s[0]. */
STEP void clenshaw(const double *x, const double *start, const double *abc, const double *weights,
                   ptrdiff_t count, double *sum, ptrdiff_t n) {
#define DESCEND(EACH, k, weight, older, newer) { \
        const vec a = v_set(abc[3 * (k)]), b = v_set(abc[3 * (k) + 1]); \
        const vec c = v_set(-abc[3 * (k) + 5]), w = v_set(weight); \
        EACH(older[u] = v_fma(v_fma(a, t[u], b), newer[u], v_fma(c, older[u], w))) }
#define FINISH(EACH, older, newer) { \
        DESCEND(EACH, 0, 0, older, newer) \
        EACH(double *to = sum + i + u * W; \
             v_store(to, v_fma(v_load(start + i + u * W), older[u], v_load(to)))) }
#define CLENSHAW(EACH) { \
        vec t[4], p[4], q[4]; \
        EACH(t[u] = v_load(x + i + u * W); p[u] = v_set(0); q[u] = v_set(weights[count - 1])) \
        ptrdiff_t k = count - 1; \
        for (; k >= 2; k -= 2) { \
            DESCEND(EACH, k, weights[k - 1], p, q) DESCEND(EACH, k - 1, weights[k - 2], q, p) \
        } \
        if (k) { DESCEND(EACH, 1, weights[0], p, q) FINISH(EACH, q, p) } \
        else FINISH(EACH, p, q) }
    OVER_TILE(CLENSHAW)
}

/* Replace x by s[0] of Clenshaw's sum over `count` terms, or by NaN where x is not finite. If
 * `stretch` is not 0, it is used for every a, and every b is taken as 0. */
STEP void series(const of_term *terms, ptrdiff_t count, double stretch, double *x, ptrdiff_t n) {
#define STRETCHED(u, term) t[u]
#define GENERAL(u, term) v_fma(v_set((term).a), t[u], v_set((term).b))
#define TERM(EACH, FACTOR, k, older, newer) { \
        const vec c = v_set(terms[k].c), w = v_set(terms[k].weight); \
        EACH(older[u] = v_fma(FACTOR(u, terms[k]), newer[u], v_fma(c, older[u], w))) }
#define SUM(EACH, FACTOR) { \
        ptrdiff_t k = count - 2; \
        for (; k >= 1; k -= 2) { TERM(EACH, FACTOR, k, p, q) TERM(EACH, FACTOR, k - 1, q, p) } \
        if (k == 0) { TERM(EACH, FACTOR, 0, p, q) EACH(q[u] = p[u]) } }
#define SERIES(EACH) { \
        vec t[4], p[4], q[4]; \
        EACH(t[u] = v_load(x + i + u * W); p[u] = v_set(0); \
             q[u] = v_fma(t[u], p[u], v_set(terms[count - 1].weight))) \
        if (stretch != 0) { EACH(t[u] = v_mul(t[u], v_set(stretch))) SUM(EACH, STRETCHED) } \
        else SUM(EACH, GENERAL) \
        EACH(v_store(x + i + u * W, q[u])) }
    OVER_TILE(SERIES)
}

/* For each position, set `at` to the coefficients of its piece, and `part` to that piece's
 * variable. Positions are clamped to [0, last], and NaN counts as 0. */
STEP void find_pieces(const of_pieces *pieces, const double *position, double **at, double *part,
                      ptrdiff_t n) {
    const vec last = v_set((double)pieces->last);
    const double lead = pieces->lead;
    const ptrdiff_t terms = pieces->terms;
    double *const table = pieces->table;
    for (ptrdiff_t i = 0; i < n; i += W)
        v_store(part + i, v_min(v_max(v_load(position + i), v_set(0)), last));
    for (ptrdiff_t i = 0; i < n; i++) {
        const int32_t whole = (int32_t)(part[i] + lead);
        part[i] -= whole;
        at[i] = table + whole * terms;
    }
}

/* Set y to the piecewise polynomial `pieces` at each position. It must have OF_CURVE_TERMS terms. */
STEP void polynomial(const of_pieces *pieces, const double *position, double *y, ptrdiff_t n) {
    double *at[OF_MAX_TILE], part[OF_MAX_TILE];
    find_pieces(pieces, position, at, part, n);
    for (ptrdiff_t i = 0; i < n; i += W)
        v_store(y + i, v_horner((const double *const *)at + i, v_load(part + i)));
}

/* Add scale * f(position) to `sum`, where f is the piecewise polynomial `pieces`. */
STEP void sum_pieces(const of_pieces *pieces, const double *position, const double *scale,
                     double *sum, ptrdiff_t n) {
    double *at[OF_MAX_TILE], part[OF_MAX_TILE];
    const ptrdiff_t terms = pieces->terms;
    find_pieces(pieces, position, at, part, n);
    /* Horner's rule in d * d, on pairs of terms, halves the chain of dependent operations. */
    for (ptrdiff_t i = 0; i < n; i += W) {
        const vec d = v_load(part + i), square = v_mul(d, d);
        vec total = v_set(0), c[2];
        for (ptrdiff_t k = terms - 2; k >= 0; k -= 2) {
            v_gather2((const double *const *)at + i, k, c);
            total = v_fma(total, square, v_fma(c[1], d, c[0]));
        }
        v_store(sum + i, v_fma(v_load(scale + i), total, v_load(sum + i)));
    }
}

/* Apply the transpose of `sum_pieces`: for each row in turn, add scale * onto times each power of
 * the piece's variable to that power's coefficient in `pieces`. */
STEP void project_pieces(const of_pieces *pieces, const double *position, const double *scale,
                         const double *onto, ptrdiff_t n) {
    double *at[OF_MAX_TILE], part[OF_MAX_TILE];
    const ptrdiff_t terms = pieces->terms;
    find_pieces(pieces, position, at, part, n);
    for (ptrdiff_t i = 0; i < n; i++) {
        const double d = part[i], square = d * d, value = scale[i] * onto[i];
        double *to = at[i];
        if (terms % 4) {
            double power = value;
            for (ptrdiff_t k = 0; k < terms; k += 2, power *= square) {
                to[k] += power;
                to[k + 1] += power * d;
            }
            continue;
        }
        double powers[4] = {value, value * d, value * square, value * square * d};
        for (ptrdiff_t k = 0; k < terms; k += 4)
            for (int j = 0; j < 4; j++) {
                to[k + j] += powers[j];
                powers[j] *= square * square;
            }
    }
}

enum { WINDOW_VECTORS = OF_WINDOW / W };
#define EACH_VECTOR UNROLLED for (int v = 0; v < WINDOW_VECTORS; v++)

/* Write OF_WINDOW taps for each of `n` positions, which must not be negative. Vectors run across
 * the taps, so `n` may be any number. Two positions are interleaved, so this step reads one more
 * position, and writes its taps, if `n` is odd. */
STEP void windows(const double *table, const double *position, double *taps, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i += 2) {
        const double *c[2];
        vec d[2], total[2][WINDOW_VECTORS];
        UNROLLED for (int r = 0; r < 2; r++) {
            const double fine = position[i + r] * OF_WINDOW_PIECES;
            const int32_t piece = (int32_t)fine;
            d[r] = v_set(fine - piece - 0.5);
            c[r] = table + (piece & (4 * OF_WINDOW_PIECES - 1)) * OF_WINDOW_TERMS * OF_WINDOW;
            EACH_VECTOR total[r][v] = v_load(c[r] + v * W);
        }
        for (int k = 1; k < OF_WINDOW_TERMS; k++)
            UNROLLED for (int r = 0; r < 2; r++)
                EACH_VECTOR total[r][v] =
                    v_fma(total[r][v], d[r], v_load(c[r] + k * OF_WINDOW + v * W));
        UNROLLED for (int r = 0; r < 2; r++)
            EACH_VECTOR v_store(taps + (i + r) * OF_WINDOW + v * W, total[r][v]);
    }
}

/* For each of `n` rows, add the outer product of its `count` slow taps and its OF_WINDOW fast taps
 * to a grid, starting at corners[i]. The grid's rows are `pitch` doubles apart. `n` may be any
 * number. */
STEP void outer(double *const *corners, ptrdiff_t pitch, const double *const *slow,
                ptrdiff_t count, const double *fast, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) {
        const double *taps = slow[i];
        double *to = corners[i];
        vec f[WINDOW_VECTORS];
        EACH_VECTOR f[v] = v_load(fast + i * OF_WINDOW + v * W);
        for (ptrdiff_t k = 0; k < count; k++, to += pitch) {
            const vec tap = v_set(taps[k]);
            EACH_VECTOR v_store(to + v * W, v_fma(tap, f[v], v_load(to + v * W)));
        }
    }
}

/* For each of `n` rows, divide its weight bilinearly among the four grid nodes around its two
 * positions, which are clamped between 0 and their limits. The weights are 1 if `weights` is NULL.
 * A row with a NaN position adds zeros. `n` may be any number. */
STEP void spread_hats(const double *first, double first_limit, const double *second,
                      double second_limit, const double *weights, double *grid, ptrdiff_t pitch,
                      ptrdiff_t n) {
    enum { ROWS = 64 };
    double p[ROWS] = {0}, q[ROWS] = {0}, w[ROWS] = {0}, shares[ROWS][4];
    double *corners[ROWS];
    int32_t down[ROWS], across[ROWS];
    const vec zero = v_set(0);
    for (ptrdiff_t start = 0; start < n; start += ROWS) {
        const ptrdiff_t count = n - start < ROWS ? n - start : ROWS;
        const double *from[3] = {first + start, second + start, weights ? weights + start : NULL};
        if (count < ROWS) { /* The loops below read ROWS values, so copy a short remainder. */
            double *const copies[3] = {p, q, w};
            for (int k = 0; k < 3; k++)
                if (from[k]) from[k] = memcpy(copies[k], from[k], (size_t)count * sizeof(double));
        }
        for (int i = 0; i < ROWS; i += W) {
            const vec a = v_load(from[0] + i), b = v_load(from[1] + i);
            const vec weight = from[2] ? v_load(from[2] + i) : v_set(1);
            v_store(w + i, v_if_le(a, a, v_if_le(b, b, weight, zero), zero));
            v_store(p + i, v_min(v_max(a, zero), v_set(first_limit)));
            v_store(q + i, v_min(v_max(b, zero), v_set(second_limit)));
        }
        for (int i = 0; i < ROWS; i++) {
            down[i] = (int32_t)p[i];
            across[i] = (int32_t)q[i];
            p[i] -= down[i];
            q[i] -= across[i];
        }
        for (ptrdiff_t i = 0; i < count; i++) {
            corners[i] = grid + down[i] * pitch + across[i];
            of_prefetch(corners[i]);
            of_prefetch(corners[i] + pitch);
        }
        for (int i = 0; i < ROWS; i += W) {
            const vec lower = v_mul(v_load(w + i), v_load(p + i)), right = v_load(q + i);
            const vec upper = v_sub(v_load(w + i), lower), left = v_sub(v_set(1), right);
            const vec four[4] = {
                v_mul(upper, left), v_mul(upper, right), v_mul(lower, left), v_mul(lower, right),
            };
            v_scatter4((char *)shares[i], sizeof shares[i], four);
        }
        for (ptrdiff_t i = 0; i < count; i++)
            for (int k = 0; k < 2; k++) {
                double *to = corners[i] + k * pitch;
                const double left = to[0] + shares[i][2 * k], right = to[1] + shares[i][2 * k + 1];
                to[0] = left;
                to[1] = right;
            }
    }
}
