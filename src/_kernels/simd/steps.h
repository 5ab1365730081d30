/* The vector steps that the Cython kernel calls, one table of them per instruction set.
 *
 * A step works on a tile: `n` contiguous doubles, where `n` is a multiple of `lanes`.
 * Every lane goes through the same operations, so a value's result never depends on
 * where in the tile it sits. Steps check nothing: the Cython code keeps them in bounds.
 * Each step is documented where it is defined, in body.h, series.h or splines.h. */
#ifndef ORTHOFEAT_STEPS_H
#define ORTHOFEAT_STEPS_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Select the instruction sets that this compiler can build. On Windows, GCC misaligns vectors on
 * the stack, so it builds none. Microsoft's compiler has no attribute for a function's instruction
 * set, so setup.py gives it a flag for avx2.c alone. */
#if defined(OF_SCALAR_ONLY)
#elif defined(_MSC_VER)
#if defined(_M_X64) && defined(__AVX2__)
#define OF_AVX2 1
#endif
#elif defined(_WIN32)
#if defined(__clang__) && defined(__x86_64__)
#define OF_AVX2 1
#endif
#elif defined(__GNUC__) && defined(__x86_64__)
#define OF_AVX2 1
#define OF_AVX512 1
#elif defined(__GNUC__) && defined(__aarch64__)
#define OF_NEON 1
#endif

/* The most rows in a tile, lanes in a vector and features in a panel, and the highest degree of a
 * spline. These limits size the arrays on the stack. */
enum { OF_MAX_TILE = 512, OF_MAX_LANES = 8, OF_MAX_PANEL = 32, OF_MAX_SPLINE_DEGREE = 15 };
/* Keys are nearly sorted if any two that are this many places apart, or more, are in order. */
enum { OF_NEARLY_SORTED = 8 };
/* The status bits that the step `survey` returns. */
enum { OF_SAW_NAN = 1, OF_SAW_INFINITY = 2 };
/* The bits of a double above OF_CURVE_SHIFT select a piece of an `of_curve`, which gives 16 pieces
 * per octave. Each piece is a polynomial with OF_CURVE_TERMS coefficients. */
enum { OF_CURVE_SHIFT = 48, OF_CURVE_TERMS = 8 };
/* A window has OF_TAPS values, its taps. They are padded with zeros to OF_WINDOW values, so that
 * the padded window starts at a multiple of four nodes. Each tap is a polynomial of OF_WINDOW_TERMS
 * terms on each of the OF_WINDOW_PIECES pieces of the interval between two nodes. */
enum { OF_TAPS = 13, OF_WINDOW = 16, OF_WINDOW_TERMS = 11, OF_WINDOW_PIECES = 2 };

/* Buckets for the values from `low` to `high`, which `of_bucket` numbers in increasing order. They
 * have equal widths in the bits of |x - centre| + spread, so they are linear near the centre and
 * logarithmic far from it. `shift` is the base-2 logarithm of that width. */
typedef struct {
    double low, high, centre, spread;
    int shift;
} of_buckets;

/* A piecewise linear function through points from x = `buckets.low` to x = `buckets.high`, constant
 * outside. `xs` holds the points' x, which increase strictly, followed by infinities. `ys` holds
 * their y, and then the last y once more.
 *
 * The last point at or below x is at most max(4, 2 * reach) points after
 * `first[of_bucket(&buckets, x)] << first_shift`. */
typedef struct {
    const double *xs, *ys;
    const uint16_t *first;
    of_buckets buckets;
    ptrdiff_t reach;
    int first_shift;
} of_piecewise;

/* A smooth function on [0, 1], stored as polynomials on 16 pieces per octave of the distance to the
 * nearer end. A distance below `floor` counts as `floor`. Piece k from the end at 0 starts at
 * `pieces[k * OF_CURVE_TERMS]`, and piece k from the end at 1 at
 * `pieces[(-1 - k) * OF_CURVE_TERMS]`. */
typedef struct {
    const double *pieces;
    double floor;
} of_curve;

/* A piecewise polynomial on the pieces 0 to `last`. `table` holds `terms` coefficients for each
 * piece, an even number, lowest power first. Position p is in piece k = floor(p + lead), whose
 * polynomial is in the variable p - k. */
typedef struct {
    double *table;
    ptrdiff_t last, terms;
    double lead;
} of_pieces;

/* A term of Clenshaw's sum: s[k] = weight + (a x + b) s[k + 1] + c s[k + 2]. */
typedef struct {
    double a, b, c, weight;
} of_term;

/* A split of one bin of keys into pieces, which are numbered from `first`. A key is in piece
 * `(key - low) >> shift`, clamped to [0, last]. `of_split_layout` packs `first`, `last` and `shift`
 * into `layout`, because compilers vectorise loops over pairs of words, but not over fields of
 * mixed widths. */
typedef struct {
    int64_t low;
    uint64_t layout;
} of_split;

static inline uint64_t of_split_layout(uint64_t first, uint64_t last, uint64_t shift) {
    return first << 32 | last << 8 | shift;
}

/* A step that writes `count` scratch rows as the columns of `n` rows, `pitch` bytes apart. */
typedef void of_transpose(double *const *rows, ptrdiff_t count, char *out, ptrdiff_t pitch,
                          ptrdiff_t n);

/* The steps of one instruction set, with its name and the lanes of its vectors. */
typedef struct {
    const char *name;
    ptrdiff_t lanes;
    int (*survey)(const double *x, ptrdiff_t n);
    void (*extend)(const double *x, ptrdiff_t n, double *low, double *high);
    ptrdiff_t (*bucket)(const of_buckets *buckets, ptrdiff_t count, const double *x, uint16_t *bins,
                        double *range, ptrdiff_t n);
    void (*split_at_pivots)(const double *pivots, const double *x, uint16_t *bins, ptrdiff_t n);
    void (*ramp)(const of_piecewise *map, const double *x, double *y, ptrdiff_t n);
    void (*interpolate)(const of_piecewise *map, const double *x, double *y, ptrdiff_t n);
    void (*curve)(const of_curve *curve, const double *u, double *y, ptrdiff_t n);
    void (*within)(const double *x, double low, double high, double inside, double outside,
                   double *y, ptrdiff_t n);
    void (*mask)(const double *x, const double *keep, double *y, ptrdiff_t n);
    void (*add)(const double *x, double origin, double scale, const double *onto, double *y,
                ptrdiff_t n);
    void (*wrap)(const double *x, double period, double *y, ptrdiff_t n);
    void (*recur)(const double *x, const double *before, const double *start, const double *abc,
                  double *const *rows, ptrdiff_t count, double *state, const char *ahead,
                  ptrdiff_t n);
    void (*lookup)(const double *position, const double *scale, const double *table,
                   ptrdiff_t last, ptrdiff_t width, double *const *rows, ptrdiff_t count,
                   ptrdiff_t n);
    void (*multiply)(const double *run, ptrdiff_t pitch, const double *factor, double scale,
                     double *const *rows, ptrdiff_t count, const char *ahead, ptrdiff_t n);
    of_transpose *transpose64, *transpose32, *stream_transposed64, *stream_transposed32;
    void (*stream64)(const double *row, char *out, ptrdiff_t n);
    void (*stream32)(const double *row, char *out, ptrdiff_t n);
    void (*stream_lines)(const char *source, char *out, ptrdiff_t pitch, ptrdiff_t count);
    void (*narrow)(const double *row, char *out, ptrdiff_t n);
    void (*sieve)(const of_split *const *levels, ptrdiff_t depth, const double *x, int64_t *keys,
                  int64_t *bins, ptrdiff_t n);
    void (*finish_sort)(const int64_t *keys, int64_t *out, ptrdiff_t n);
    void (*fence)(void);
    void (*combine)(double *const *rows, ptrdiff_t count, const double *weights, double *sum,
                    ptrdiff_t n);
    void (*project)(double *const *rows, ptrdiff_t count, const double *onto, double *sums,
                    ptrdiff_t n);
    void (*angle)(const double *x, double scale, double *y, ptrdiff_t n);
    void (*clenshaw)(const double *x, const double *start, const double *abc,
                     const double *weights, ptrdiff_t count, double *sum, ptrdiff_t n);
    void (*polynomial)(const of_pieces *pieces, const double *position, double *y, ptrdiff_t n);
    void (*sum_pieces)(const of_pieces *pieces, const double *position, const double *scale,
                       double *sum, ptrdiff_t n);
    void (*project_pieces)(const of_pieces *pieces, const double *position, const double *scale,
                           const double *onto, ptrdiff_t n);
    void (*windows)(const double *table, const double *position, double *taps, ptrdiff_t n);
    void (*outer)(double *const *corners, ptrdiff_t pitch, const double *const *slow,
                  ptrdiff_t count, const double *fast, ptrdiff_t n);
    void (*spread_hats)(const double *first, double first_limit, const double *second,
                        double second_limit, const double *weights, double *grid,
                        ptrdiff_t pitch, ptrdiff_t n);
    void (*series)(const of_term *terms, ptrdiff_t count, double stretch, double *x, ptrdiff_t n);
    void (*add_product)(const double *x, const double *y, double *sum, ptrdiff_t n);
    double (*inner)(const double *x, const double *y, ptrdiff_t n);
    int (*splines)(const double *knots, ptrdiff_t n_knots, ptrdiff_t degree, double low,
                   double high, const double *x, double *out, ptrdiff_t pitch, const char *ahead,
                   ptrdiff_t fetched, ptrdiff_t n);
    void (*scatter)(const double *found, ptrdiff_t pitch, ptrdiff_t size, ptrdiff_t period,
                    ptrdiff_t start, double *const *rows, ptrdiff_t count, ptrdiff_t n);
} of_steps;

/* Return whether the CPU and the operating system can run AVX2 and FMA. */
int of_has_avx2(void);

/* Return the steps of an instruction set, or NULL if the compiler or the CPU lacks it. */
const of_steps *of_steps_scalar(void);
const of_steps *of_steps_avx2(void);
const of_steps *of_steps_avx512(void);
const of_steps *of_steps_neon(void);

static inline uint64_t of_bits(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

/* Return the key of x: an integer that sorts as the floats do. Both zeros have the key 0. */
static inline int64_t of_key(double x) {
    uint64_t bits = of_bits(x), sign = 0 - (bits >> 63);
    return (int64_t)(((bits & INT64_MAX) ^ sign) - sign);
}

/* Return the bucket of x. This must match `v_buckets` in body.h. An overflow to infinity keeps the
 * buckets in order. */
static inline int64_t of_bucket(const of_buckets *buckets, double x) {
    double offset = x - buckets->centre;
    double size = (offset < 0 ? -offset : offset + 0.0) + buckets->spread;
    int64_t key = (int64_t)((of_bits(size) - of_bits(buckets->spread)) >> buckets->shift);
    return offset < 0 ? ~key : key;
}

/* Return the number of the lowest bit that is set in `bits`, which must not be 0. */
static inline int of_lowest_bit(uint64_t bits) {
#if defined(__GNUC__)
    return __builtin_ctzll(bits);
#else
    return (int)(of_bits((double)(bits & (0 - bits))) >> 52) - 1023;
#endif
}

/* of_prefetch fetches an address into the L1 cache, and of_prefetch_later into the L2 cache. */
#if defined(__GNUC__)
#define of_prefetch(address) __builtin_prefetch((address), 0, 3)
#define of_prefetch_later(address) __builtin_prefetch((address), 0, 2)
#else
#define of_prefetch(address) ((void)(address))
#define of_prefetch_later(address) ((void)(address))
#endif

#endif
