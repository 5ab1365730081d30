/* The vector primitives that body.h lists, for NEON, which every AArch64 CPU has: two lanes. */
#include "steps.h"

#ifdef OF_NEON
#include <arm_neon.h>

#define ISA_NAME "neon"
#define STEP static inline
enum { W = 2 };
typedef float64x2_t vec;

#define v_set vdupq_n_f64
#define v_load vld1q_f64
#define v_store vst1q_f64
#define v_add vaddq_f64
#define v_sub vsubq_f64
#define v_mul vmulq_f64
#define v_div vdivq_f64
#define v_sqrt vsqrtq_f64

STEP void v_stream(char *to, vec x) { memcpy(to, &x, sizeof x); }
STEP void v_fence(void) {}
STEP vec v_fma(vec a, vec b, vec c) { return vfmaq_f64(c, a, b); }
STEP vec v_fms(vec a, vec b, vec c) { return vfmaq_f64(vnegq_f64(c), a, b); }
/* vminq_f64 and vmaxq_f64 return NaN if either operand is NaN, but body.h needs b then. */
STEP vec v_min(vec a, vec b) { return vbslq_f64(vcltq_f64(a, b), a, b); }
STEP vec v_max(vec a, vec b) { return vbslq_f64(vcgtq_f64(a, b), a, b); }
STEP vec v_if_le(vec a, vec b, vec yes, vec no) { return vbslq_f64(vcleq_f64(a, b), yes, no); }

STEP void v_store_float(char *to, vec x) {
    float32x2_t rounded = vcvt_f32_f64(x);
    memcpy(to, &rounded, sizeof rounded);
}

#define v_stream_float v_store_float

STEP vec v_and(vec x, uint64_t bits) {
    return vreinterpretq_f64_u64(vandq_u64(vreinterpretq_u64_f64(x), vdupq_n_u64(bits)));
}

STEP void v_keys(int64_t *out, vec size, vec sign, uint64_t base, int shift) {
    uint64x2_t key = vsubq_u64(vreinterpretq_u64_f64(size), vdupq_n_u64(base));
    key = veorq_u64(vshlq_u64(key, vdupq_n_s64(-shift)), vcltzq_f64(sign));
    vst1q_s64(out, vreinterpretq_s64_u64(key));
}

STEP void v_count4(int64_t *counts, const vec *v, vec x) {
    int64x2_t total = vld1q_s64(counts);
    for (int j = 0; j < 4; j++) total = vsubq_s64(total, vreinterpretq_s64_u64(vcleq_f64(v[j], x)));
    vst1q_s64(counts, total);
}

STEP void v_gather2(const double *const *at, ptrdiff_t offset, vec *v) {
    vec first = v_load(at[0] + offset), second = v_load(at[1] + offset);
    v[0] = vzip1q_f64(first, second);
    v[1] = vzip2q_f64(first, second);
}

#define SCATTER(name, store, size) \
    STEP void name(char *out, ptrdiff_t pitch, const vec *v) { \
        for (int j = 0; j < 4; j += 2) { \
            store(out + size * j, vzip1q_f64(v[j], v[j + 1])); \
            store(out + size * j + pitch, vzip2q_f64(v[j], v[j + 1])); \
        } \
    }
SCATTER(v_scatter4, v_stream, 8)
SCATTER(v_scatter4_float, v_store_float, 4)

#include "body.h"

const of_steps *of_steps_neon(void) { return &steps; }
#else
const of_steps *of_steps_neon(void) { return NULL; }
#endif
