/* The vector primitives that body.h lists, for AVX2 with FMA: four lanes. */
#include "steps.h"

#ifdef OF_AVX2
#include <immintrin.h>

#define ISA_NAME "avx2"
#ifdef _MSC_VER
#define STEP static inline
#else
#define STEP static inline __attribute__((target("avx2,fma")))
#endif
enum { W = 4 };
typedef __m256d vec;

#include "quads.h"

#define v_set _mm256_set1_pd
#define v_load _mm256_loadu_pd
#define v_store _mm256_storeu_pd
#define v_fence _mm_sfence
#define v_add _mm256_add_pd
#define v_sub _mm256_sub_pd
#define v_mul _mm256_mul_pd
#define v_div _mm256_div_pd
#define v_sqrt _mm256_sqrt_pd
#define v_fma _mm256_fmadd_pd
#define v_fms _mm256_fmsub_pd
#define v_min _mm256_min_pd
#define v_max _mm256_max_pd
#define v_gather2 quad_gather
#define v_scatter4 quad_scatter
#define v_scatter4_float quad_scatter_float

STEP void v_stream(char *to, vec x) { _mm256_stream_pd((double *)to, x); }
STEP void v_store_float(char *to, vec x) { _mm_storeu_ps((float *)to, _mm256_cvtpd_ps(x)); }
STEP void v_stream_float(char *to, vec x) { _mm_stream_ps((float *)to, _mm256_cvtpd_ps(x)); }

STEP vec v_if_le(vec a, vec b, vec yes, vec no) {
    return _mm256_blendv_pd(no, yes, _mm256_cmp_pd(a, b, _CMP_LE_OQ));
}

STEP vec v_and(vec x, uint64_t bits) {
    return _mm256_and_pd(x, _mm256_castsi256_pd(_mm256_set1_epi64x((long long)bits)));
}

STEP void v_keys(int64_t *out, vec size, vec sign, uint64_t base, int shift) {
    __m256i key = _mm256_sub_epi64(_mm256_castpd_si256(size), _mm256_set1_epi64x((long long)base));
    __m256i flip = _mm256_castpd_si256(_mm256_cmp_pd(sign, v_set(0), _CMP_LT_OQ));
    key = _mm256_srlv_epi64(key, _mm256_set1_epi64x(shift));
    _mm256_storeu_si256((__m256i *)out, _mm256_xor_si256(key, flip));
}

STEP void v_count4(int64_t *counts, const vec *v, vec x) {
    __m256i total = _mm256_loadu_si256((const __m256i *)counts);
    for (int j = 0; j < 4; j++)
        total = _mm256_sub_epi64(total, _mm256_castpd_si256(_mm256_cmp_pd(v[j], x, _CMP_LE_OQ)));
    _mm256_storeu_si256((__m256i *)counts, total);
}

#include "body.h"

const of_steps *of_steps_avx2(void) { return of_has_avx2() ? &steps : NULL; }
#else
const of_steps *of_steps_avx2(void) { return NULL; }
#endif
