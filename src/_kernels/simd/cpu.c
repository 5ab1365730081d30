/* Run-time detection of AVX2. It has a file of its own because it must run on CPUs that cannot run
 * the code compiled from avx2.c. */
#include "steps.h"

#if defined(_WIN32) && (defined(_M_X64) || defined(__x86_64__))
#include <windows.h>
#include <intrin.h>

int of_has_avx2(void) {
    enum { AVX2_FEATURE = 40, FMA_BIT = 12 }; /* Older SDKs have no name for feature 40. */
    int registers[4];
    __cpuid(registers, 1);
    return IsProcessorFeaturePresent(AVX2_FEATURE) && (registers[2] >> FMA_BIT & 1);
}
#elif defined(OF_AVX2)
int of_has_avx2(void) { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
#else
int of_has_avx2(void) { return 0; }
#endif
