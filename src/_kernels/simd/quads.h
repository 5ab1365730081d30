/* Gathers and scatters of four lanes in 256-bit registers, shared by avx2.c and avx512.c. */

/* Return two values from `low` followed by two values from `high`. */
STEP __m256d quad_pair(const double *low, const double *high) {
    return _mm256_insertf128_pd(_mm256_castpd128_pd256(_mm_loadu_pd(low)), _mm_loadu_pd(high), 1);
}

/* Set lane l of v[j] to at[l][offset + j], for j = 0 and 1. */
STEP void quad_gather(const double *const *at, ptrdiff_t offset, __m256d *v) {
    __m256d even = quad_pair(at[0] + offset, at[2] + offset);
    __m256d odd = quad_pair(at[1] + offset, at[3] + offset);
    v[0] = _mm256_unpacklo_pd(even, odd);
    v[1] = _mm256_unpackhi_pd(even, odd);
}

/* Transpose four vectors, and store them as four rows of doubles that are `pitch` bytes apart. */
STEP void quad_scatter(char *out, ptrdiff_t pitch, const __m256d *v) {
    __m256d a = _mm256_unpacklo_pd(v[0], v[1]), b = _mm256_unpackhi_pd(v[0], v[1]);
    __m256d c = _mm256_unpacklo_pd(v[2], v[3]), d = _mm256_unpackhi_pd(v[2], v[3]);
    _mm256_storeu_pd((double *)out, _mm256_insertf128_pd(a, _mm256_castpd256_pd128(c), 1));
    _mm256_storeu_pd((double *)(out + pitch),
                     _mm256_insertf128_pd(b, _mm256_castpd256_pd128(d), 1));
    _mm256_storeu_pd((double *)(out + 2 * pitch), _mm256_permute2f128_pd(a, c, 0x31));
    _mm256_storeu_pd((double *)(out + 3 * pitch), _mm256_permute2f128_pd(b, d, 0x31));
}

/* Transpose four vectors, and store them as four rows of floats that are `pitch` bytes apart. */
STEP void quad_scatter_float(char *out, ptrdiff_t pitch, const __m256d *v) {
    __m128 a = _mm256_cvtpd_ps(v[0]), b = _mm256_cvtpd_ps(v[1]);
    __m128 c = _mm256_cvtpd_ps(v[2]), d = _mm256_cvtpd_ps(v[3]);
    _MM_TRANSPOSE4_PS(a, b, c, d);
    _mm_storeu_ps((float *)out, a);
    _mm_storeu_ps((float *)(out + pitch), b);
    _mm_storeu_ps((float *)(out + 2 * pitch), c);
    _mm_storeu_ps((float *)(out + 3 * pitch), d);
}
