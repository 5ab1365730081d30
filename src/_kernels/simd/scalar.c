/* The vector primitives that body.h lists, in plain C for every compiler and CPU: one lane. */
#include <math.h>

#include "steps.h"

#define ISA_NAME "scalar"
#define STEP static inline
enum { W = 1 };
typedef double vec;

STEP vec v_set(double x) { return x; }
STEP vec v_load(const double *from) { return *from; }
STEP void v_store(double *to, vec x) { *to = x; }
STEP void v_stream(char *to, vec x) { memcpy(to, &x, sizeof x); }
STEP void v_fence(void) {}
STEP vec v_add(vec a, vec b) { return a + b; }
STEP vec v_sub(vec a, vec b) { return a - b; }
STEP vec v_mul(vec a, vec b) { return a * b; }
STEP vec v_div(vec a, vec b) { return a / b; }
STEP vec v_sqrt(vec x) { return sqrt(x); }
/* v_fma and v_fms are not fused here: a CPU that needs this path would emulate fma() in
 * software. */
STEP vec v_fma(vec a, vec b, vec c) { return a * b + c; }
STEP vec v_fms(vec a, vec b, vec c) { return a * b - c; }
STEP vec v_min(vec a, vec b) { return a < b ? a : b; }
STEP vec v_max(vec a, vec b) { return a > b ? a : b; }
STEP vec v_if_le(vec a, vec b, vec yes, vec no) { return a <= b ? yes : no; }

STEP void v_store_float(char *to, vec x) {
    float rounded = (float)x;
    memcpy(to, &rounded, sizeof rounded);
}

#define v_stream_float v_store_float

STEP vec v_and(vec x, uint64_t bits) {
    bits &= of_bits(x);
    memcpy(&x, &bits, sizeof x);
    return x;
}

STEP void v_keys(int64_t *out, vec size, vec sign, uint64_t base, int shift) {
    *out = (int64_t)((of_bits(size) - base) >> shift) ^ -(int64_t)(sign < 0);
}

STEP void v_count4(int64_t *counts, const vec *v, vec x) {
    *counts += (v[0] <= x) + (v[1] <= x) + (v[2] <= x) + (v[3] <= x);
}

STEP void v_gather2(const double *const *at, ptrdiff_t offset, vec *v) {
    for (int j = 0; j < 2; j++) v[j] = at[0][offset + j];
}

STEP void v_scatter4(char *out, ptrdiff_t pitch, const vec *v) {
    (void)pitch;
    for (int j = 0; j < 4; j++) v_stream(out + 8 * j, v[j]);
}

STEP void v_scatter4_float(char *out, ptrdiff_t pitch, const vec *v) {
    (void)pitch;
    for (int j = 0; j < 4; j++) v_store_float(out + 4 * j, v[j]);
}

#include "body.h"

const of_steps *of_steps_scalar(void) { return &steps; }
