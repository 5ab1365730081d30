/* The vector steps that the Cython kernel calls, one table of them per instruction set.
 *
 * A step works on a tile: `n` contiguous doubles, where `n` is a multiple of `lanes`.
 * Every lane goes through the same operations, so a value's result never depends on
 * where in the tile it sits. Steps check nothing; the kernel owns all bounds. */
#ifndef ORTHOFEAT_STEPS_H
#define ORTHOFEAT_STEPS_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The vector code that this compiler can make. On Windows, GCC misaligns vectors on the stack, and
 * Microsoft's compiler has no attribute for a function's instruction set: setup.py gives it a flag
 * for avx2.c alone. */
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

enum { OF_MAX_TILE = 512, OF_MAX_LANES = 8, OF_MAX_PANEL = 32, OF_MAX_SPLINE_DEGREE = 15 };
enum { OF_SAW_NAN = 1, OF_SAW_INFINITY = 2 };
enum { OF_CURVE_SHIFT = 48, OF_CURVE_TERMS = 8 };
/* A window has OF_TAPS values, set in OF_WINDOW so that they start at a multiple of four nodes.
 * Each is a polynomial of OF_WINDOW_TERMS terms on each of OF_WINDOW_PIECES parts of a node. */
enum { OF_TAPS = 13, OF_WINDOW = 16, OF_WINDOW_TERMS = 11, OF_WINDOW_PIECES = 2 };

/* The line through some points from `low` to `high`, constant outside. `xs` increase strictly
 * and are followed by infinities. `points` holds x and y in turn, and ends with the last y again.
 *
 * x falls in bucket `of_bucket(map, x)`, and the last point at or below it is at most
 * max(4, 2 * reach) after `first[bucket] << first_shift`. Buckets are even in the bits of
 * |x - centre| + spread: linear near the centre, logarithmic far from it. */
typedef struct {
    const double *xs, *points;
    const uint16_t *first;
    double low, high, centre, spread;
    ptrdiff_t reach;
    int shift, first_shift;
} of_piecewise;

/* A smooth function on [0, 1] as polynomials on 16 pieces per octave of the distance
 * to the nearer end, which is held above `floor`. Piece k from 0 is at
 * `pieces[k * OF_CURVE_TERMS]`, and piece k from 1 at the index -1 - k. */
typedef struct {
    const double *pieces;
    double floor;
} of_curve;

/* A function as polynomials of `terms` terms, an even number, on the pieces 0 to `last`.
 * Position p is in the piece k = floor(p + lead), whose variable is p - k. */
typedef struct {
    double *table;
    ptrdiff_t last, terms;
    double lead;
} of_pieces;

/* A term of Clenshaw's sum: s[k] = weight + (a x + b) s[k + 1] + c s[k + 2]. */
typedef struct {
    double a, b, c, weight;
} of_term;

/* Cuts a bin of keys into pieces, numbered from `first`: a key is in `(key - low) >> shift`,
 * held between 0 and `last`. `layout` packs the last three, as `of_split_layout` does, because
 * compilers vectorise loops over pairs of words, but not over fields of mixed widths. */
typedef struct {
    int64_t low;
    uint64_t layout;
} of_split;

static inline uint64_t of_split_layout(uint64_t first, uint64_t last, uint64_t shift) {
    return first << 32 | last << 8 | shift;
}

/* Writes `count` scratch rows as the columns of `n` rows that are `pitch` bytes apart. */
typedef void of_transpose(double *const *rows, ptrdiff_t count, char *out, ptrdiff_t pitch,
                          ptrdiff_t n);

typedef struct {
    const char *name;
    ptrdiff_t lanes;
    int (*survey)(const double *x, ptrdiff_t n);
    void (*extend)(const double *x, ptrdiff_t n, double *low, double *high);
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
    void (*fence)(void);
    void (*combine)(double *const *rows, ptrdiff_t count, const double *weights, double *sum,
                    ptrdiff_t n);
    void (*project)(double *const *rows, ptrdiff_t count, const double *onto, double *sums,
                    ptrdiff_t n);
    void (*angle)(const double *x, double scale, double *y, ptrdiff_t n);
    void (*clenshaw)(const double *x, const double *start, const double *abc,
                     const double *weights, ptrdiff_t count, double *sum, ptrdiff_t n);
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

/* Whether the CPU and the operating system can run AVX2 and FMA. */
int of_has_avx2(void);

/* Each is NULL where the compiler or the CPU lacks the instruction set. */
const of_steps *of_steps_scalar(void);
const of_steps *of_steps_avx2(void);
const of_steps *of_steps_avx512(void);
const of_steps *of_steps_neon(void);

static inline uint64_t of_bits(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

/* An integer in the order of the floats. Both zeros have the key 0. */
static inline int64_t of_key(double x) {
    uint64_t bits = of_bits(x), sign = 0 - (bits >> 63);
    return (int64_t)(((bits & INT64_MAX) ^ sign) - sign);
}

/* The scalar twin of the bucket in `interpolate`. Quartering x avoids overflow. */
static inline int64_t of_bucket(const of_piecewise *map, double x) {
    double offset = x * 0.25 - map->centre;
    double size = (offset < 0 ? -offset : offset) + map->spread;
    int64_t key = (int64_t)((of_bits(size) - of_bits(map->spread)) >> map->shift);
    return offset < 0 ? ~key : key;
}

#if defined(__GNUC__)
#define of_prefetch(address) __builtin_prefetch((address), 0, 3)
#define of_prefetch_later(address) __builtin_prefetch((address), 0, 2)
#else
#define of_prefetch(address) ((void)(address))
#define of_prefetch_later(address) ((void)(address))
#endif

#endif
