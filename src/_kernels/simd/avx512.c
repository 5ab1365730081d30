/* The vector primitives that body.h lists, for AVX-512F: eight lanes. */
#include "steps.h"

#ifdef OF_AVX512
#ifdef OF_EMULATE_AVX512 /* For tests: SIMDe emulates AVX-512 on a CPU that lacks it. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#define STEP static inline
#define SUPPORTED 1
/* SIMDe lacks the next two intrinsics. Like the real instruction, the emulated streaming store
 * faults if its address is not aligned. */
#undef _mm512_cvtpd_ps
#define _mm512_cvtpd_ps(x) _mm256_set_m128(_mm256_cvtpd_ps(high_half(x)), _mm256_cvtpd_ps(low_half(x)))
#undef _mm512_stream_pd
#define _mm512_stream_pd(to, x) ((uintptr_t)(to) % 64 ? __builtin_trap() : _mm512_storeu_pd(to, x))
#else
#include <immintrin.h>
#define STEP static inline __attribute__((target("avx512f,avx2,fma")))
#define SUPPORTED __builtin_cpu_supports("avx512f")
#endif

#define ISA_NAME "avx512"
enum { W = 8 };
typedef __m512d vec;

#include "quads.h"

#define v_set _mm512_set1_pd
#define v_load _mm512_loadu_pd
#define v_store _mm512_storeu_pd
#define v_fence _mm_sfence
#define v_add _mm512_add_pd
#define v_sub _mm512_sub_pd
#define v_mul _mm512_mul_pd
#define v_div _mm512_div_pd
#define v_sqrt _mm512_sqrt_pd
#define v_fma _mm512_fmadd_pd
#define v_fms _mm512_fmsub_pd
#define v_min _mm512_min_pd
#define v_max _mm512_max_pd

STEP __m256d low_half(vec x) { return _mm512_castpd512_pd256(x); }
STEP __m256d high_half(vec x) { return _mm512_extractf64x4_pd(x, 1); }

STEP void v_stream(char *to, vec x) { _mm512_stream_pd((double *)to, x); }

STEP void v_store_float(char *to, vec x) { _mm256_storeu_ps((float *)to, _mm512_cvtpd_ps(x)); }
STEP void v_stream_float(char *to, vec x) { _mm256_stream_ps((float *)to, _mm512_cvtpd_ps(x)); }

STEP vec v_if_le(vec a, vec b, vec yes, vec no) {
    return _mm512_mask_blend_pd(_mm512_cmp_pd_mask(a, b, _CMP_LE_OQ), no, yes);
}

STEP vec v_and(vec x, uint64_t bits) {
    return _mm512_castsi512_pd(
        _mm512_and_si512(_mm512_castpd_si512(x), _mm512_set1_epi64((long long)bits)));
}

STEP void v_keys(int64_t *out, vec size, vec sign, uint64_t base, int shift) {
    __m512i key = _mm512_sub_epi64(_mm512_castpd_si512(size), _mm512_set1_epi64((long long)base));
    key = _mm512_srlv_epi64(key, _mm512_set1_epi64(shift));
    _mm512_storeu_si512(out, _mm512_mask_xor_epi64(
        key, _mm512_cmp_pd_mask(sign, v_set(0), _CMP_LT_OQ), key, _mm512_set1_epi64(-1)));
}

STEP void v_gather2(const double *const *at, ptrdiff_t offset, vec *v) {
    __m256d low[2], high[2];
    quad_gather(at, offset, low);
    quad_gather(at + 4, offset, high);
    for (int j = 0; j < 2; j++)
        v[j] = _mm512_insertf64x4(_mm512_castpd256_pd512(low[j]), high[j], 1);
}

/* Return four values from at[0] + offset in the low half, and four from at[2] + offset above. */
STEP vec joined(const double *const *at, ptrdiff_t offset) {
    const vec low = _mm512_castpd256_pd512(_mm256_loadu_pd(at[0] + offset));
    return _mm512_insertf64x4(low, _mm256_loadu_pd(at[2] + offset), 1);
}

/* This v_gather4 inserts halves straight from memory, which does a third of the transposition
 * without using the CPU's only shuffle port. */
#define OWN_GATHER4
STEP void v_gather4(const double *const *at, ptrdiff_t offset, vec *v) {
    const vec a = joined(at, offset), b = joined(at + 1, offset);
    const vec c = joined(at + 4, offset), d = joined(at + 5, offset);
    const vec even_low = _mm512_unpacklo_pd(a, b), odd_low = _mm512_unpackhi_pd(a, b);
    const vec even_high = _mm512_unpacklo_pd(c, d), odd_high = _mm512_unpackhi_pd(c, d);
    const __m512i first = _mm512_set_epi64(13, 12, 9, 8, 5, 4, 1, 0);
    const __m512i second = _mm512_set_epi64(15, 14, 11, 10, 7, 6, 3, 2);
    v[0] = _mm512_permutex2var_pd(even_low, first, even_high);
    v[1] = _mm512_permutex2var_pd(odd_low, first, odd_high);
    v[2] = _mm512_permutex2var_pd(even_low, second, even_high);
    v[3] = _mm512_permutex2var_pd(odd_low, second, odd_high);
}

STEP void v_count4(int64_t *counts, const vec *v, vec x) {
    __m512i total = _mm512_loadu_si512(counts);
    for (int j = 0; j < 4; j++)
        total = _mm512_mask_add_epi64(
            total, _mm512_cmp_pd_mask(v[j], x, _CMP_LE_OQ), total, _mm512_set1_epi64(1));
    _mm512_storeu_si512(counts, total);
}

/* Define an eight-lane scatter as two four-lane scatters from quads.h. */
#define IN_HALVES(name, scatter) \
    STEP void name(char *out, ptrdiff_t pitch, const vec *v) { \
        __m256d low[4] = {low_half(v[0]), low_half(v[1]), low_half(v[2]), low_half(v[3])}; \
        __m256d high[4] = {high_half(v[0]), high_half(v[1]), high_half(v[2]), high_half(v[3])}; \
        scatter(out, pitch, low); \
        scatter(out + 4 * pitch, pitch, high); \
    }
IN_HALVES(v_scatter4, quad_scatter)
IN_HALVES(v_scatter4_float, quad_scatter_float)

#include "body.h"

const of_steps *of_steps_avx512(void) { return SUPPORTED ? &steps : NULL; }
#else
const of_steps *of_steps_avx512(void) { return NULL; }
#endif
