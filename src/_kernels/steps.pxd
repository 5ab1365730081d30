# Cython declarations of the vector steps. simd/steps.h documents the types and constants, and
# simd/body.h, simd/series.h and simd/splines.h document the steps.

from libc.stdint cimport int64_t, uint16_t, uint64_t


cdef extern from "simd/steps.h" nogil:
    enum:
        OF_MAX_TILE
        OF_MAX_LANES
        OF_MAX_PANEL
        OF_MAX_SPLINE_DEGREE
        OF_NEARLY_SORTED
        OF_SAW_NAN
        OF_SAW_INFINITY
        OF_CURVE_SHIFT
        OF_CURVE_TERMS
        OF_TAPS
        OF_WINDOW
        OF_WINDOW_TERMS
        OF_WINDOW_PIECES

    ctypedef struct of_buckets:
        double low, high, centre, spread
        int shift

    ctypedef struct of_piecewise:
        const double *xs
        const double *ys
        const uint16_t *first
        of_buckets buckets
        ptrdiff_t reach
        int first_shift

    ctypedef struct of_curve:
        const double *pieces
        double floor

    ctypedef struct of_pieces:
        double *table
        ptrdiff_t last, terms
        double lead

    ctypedef struct of_term:
        double a, b, c, weight

    ctypedef struct of_split:
        int64_t low
        uint64_t layout

    ctypedef struct of_steps:
        const char *name
        ptrdiff_t lanes
        int survey(const double *x, ptrdiff_t n) nogil
        void extend(const double *x, ptrdiff_t n, double *low, double *high) nogil
        ptrdiff_t bucket(const of_buckets *buckets, ptrdiff_t count, const double *x,
                         uint16_t *bins, double *range, ptrdiff_t n) nogil
        void split_at_pivots(const double *pivots, const double *x, uint16_t *bins,
                             ptrdiff_t n) nogil
        void ramp(const of_piecewise *map, const double *x, double *y, ptrdiff_t n) nogil
        void interpolate(const of_piecewise *map, const double *x, double *y,
                         ptrdiff_t n) nogil
        void curve(const of_curve *curve, const double *u, double *y, ptrdiff_t n) nogil
        void within(const double *x, double low, double high, double inside,
                    double outside, double *y, ptrdiff_t n) nogil
        void mask(const double *x, const double *keep, double *y, ptrdiff_t n) nogil
        void add(const double *x, double origin, double scale, const double *onto, double *y,
                 ptrdiff_t n) nogil
        void wrap(const double *x, double period, double *y, ptrdiff_t n) nogil
        void recur(const double *x, const double *before, const double *start,
                   const double *abc, double **rows, ptrdiff_t count, double *state,
                   const char *ahead, ptrdiff_t n) nogil
        void lookup(const double *position, const double *scale, const double *table,
                    ptrdiff_t last, ptrdiff_t width, double **rows, ptrdiff_t count,
                    ptrdiff_t n) nogil
        void multiply(const double *run, ptrdiff_t pitch, const double *factor,
                      double scale, double **rows, ptrdiff_t count, const char *ahead,
                      ptrdiff_t n) nogil
        void transpose64(double **rows, ptrdiff_t count, char *out, ptrdiff_t pitch,
                         ptrdiff_t n) nogil
        void transpose32(double **rows, ptrdiff_t count, char *out, ptrdiff_t pitch,
                         ptrdiff_t n) nogil
        void stream_transposed64(double **rows, ptrdiff_t count, char *out, ptrdiff_t pitch,
                                 ptrdiff_t n) nogil
        void stream_transposed32(double **rows, ptrdiff_t count, char *out, ptrdiff_t pitch,
                                 ptrdiff_t n) nogil
        void stream64(const double *row, char *out, ptrdiff_t n) nogil
        void stream32(const double *row, char *out, ptrdiff_t n) nogil
        void stream_lines(const char *source, char *out, ptrdiff_t pitch, ptrdiff_t count) nogil
        void narrow(const double *row, char *out, ptrdiff_t n) nogil
        void sieve(const of_split **levels, ptrdiff_t depth, const double *x, int64_t *keys,
                   int64_t *bins, ptrdiff_t n) nogil
        void finish_sort(const int64_t *keys, int64_t *out, ptrdiff_t n) nogil
        void fence() nogil
        void combine(double **rows, ptrdiff_t count, const double *weights, double *sum,
                     ptrdiff_t n) nogil
        void project(double **rows, ptrdiff_t count, const double *onto, double *sums,
                     ptrdiff_t n) nogil
        void angle(const double *x, double scale, double *y, ptrdiff_t n) nogil
        void clenshaw(const double *x, const double *start, const double *abc,
                      const double *weights, ptrdiff_t count, double *sum, ptrdiff_t n) nogil
        void polynomial(const of_pieces *pieces, const double *position, double *y,
                        ptrdiff_t n) nogil
        void sum_pieces(const of_pieces *pieces, const double *position, const double *scale,
                        double *sum, ptrdiff_t n) nogil
        void project_pieces(const of_pieces *pieces, const double *position, const double *scale,
                            const double *onto, ptrdiff_t n) nogil
        void windows(const double *table, const double *position, double *taps,
                     ptrdiff_t n) nogil
        void outer(double **corners, ptrdiff_t pitch, const double **slow, ptrdiff_t count,
                   const double *fast, ptrdiff_t n) nogil
        void spread_hats(const double *first, double first_limit, const double *second,
                         double second_limit, const double *weights, double *grid,
                         ptrdiff_t pitch, ptrdiff_t n) nogil
        void series(const of_term *terms, ptrdiff_t count, double stretch, double *x,
                    ptrdiff_t n) nogil
        void add_product(const double *x, const double *y, double *sum, ptrdiff_t n) nogil
        double inner(const double *x, const double *y, ptrdiff_t n) nogil
        bint splines(const double *knots, ptrdiff_t n_knots, ptrdiff_t degree, double low,
                     double high, const double *x, double *out, ptrdiff_t pitch, const char *ahead,
                     ptrdiff_t fetched, ptrdiff_t n) nogil
        void scatter(const double *found, ptrdiff_t pitch, ptrdiff_t size, ptrdiff_t period,
                     ptrdiff_t start, double **rows, ptrdiff_t count, ptrdiff_t n) nogil

    const of_steps *of_steps_scalar()
    const of_steps *of_steps_avx2()
    const of_steps *of_steps_avx512()
    const of_steps *of_steps_neon()
    uint64_t of_split_layout(uint64_t first, uint64_t last, uint64_t shift)
    uint64_t of_bits(double x)
    int64_t of_key(double x)
    int64_t of_bucket(const of_buckets *buckets, double x)
    int of_lowest_bit(uint64_t bits)
    void of_prefetch(const void *address)
    void of_prefetch_later(const void *address)
