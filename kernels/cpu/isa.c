#include "kernels/cpu/isa.h"

static bool always(void)
{
    return true;
}

#ifdef __x86_64__
#include <cpuid.h>

/* The builtin asks both the processor and the operating system, but clang's does not know F16C. */
static bool has_avx2(void)
{
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

static bool has_avx512(void)
{
#ifdef EMULATE_AVX512 /* in the tests */
    return has_avx2();
#else
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw");
#endif
}
#endif

const struct isa isas[ISA_COUNT] = {
#ifdef __x86_64__
    {.name = "avx512", .stages = &avx512_stages, .supported = has_avx512},
    {.name = "avx2", .stages = &avx2_stages, .supported = has_avx2},
#else
    {.name = "avx512"},
    {.name = "avx2"},
#endif
#ifdef __aarch64__
    {.name = "neon", .stages = &neon_stages, .supported = always},
#else
    {.name = "neon"},
#endif
    {.name = "scalar", .stages = &scalar_stages, .supported = always},
};

bool isa_usable(const struct isa *isa)
{
    return isa->stages && isa->supported();
}

const struct isa *isa_fastest(void)
{
    const struct isa *isa = isas;
    while (!isa_usable(isa))
        isa++;
    return isa;
}
