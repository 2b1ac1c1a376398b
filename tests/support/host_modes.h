/* Float modes that libc has no call for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

static inline void flush_to_zero(void)
{
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#else
    uint64_t control = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | 1 << 24));
#endif
}

static inline bool flushes_to_zero(void)
{
    volatile float tiny = 1e-38F, smaller = tiny / 4;
    return smaller == 0;
}
