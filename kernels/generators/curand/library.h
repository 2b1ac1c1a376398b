/* libcurand, loaded on first use. Its interface is declared here, so that a build needs no CUDA. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "kernels/base/error.h"

enum curand_type {
    CURAND_XORWOW = 101,
    CURAND_MRG32K3A = 121,
    CURAND_MTGP32 = 141,
    CURAND_PHILOX = 161,
    CURAND_SOBOL32 = 201
};
#define CURAND_LEGACY_ORDER 103 /* the only one that NVIDIA promises not to change */
#define MTGP32_SEEK_LIMIT ((uint64_t)1 << 26)

/* X(name, parameters); each returns a status, 0 for success. Most take a generator first. */
#define CURAND_FUNCTIONS(X)                                                                        \
    X(curandGetVersion, int *)                                                                     \
    X(curandCreateGenerator, void **, int)                                                         \
    X(curandCreateGeneratorHost, void **, int)                                                     \
    X(curandDestroyGenerator, void *)                                                              \
    X(curandSetStream, void *, void *)                                                             \
    X(curandSetPseudoRandomGeneratorSeed, void *, unsigned long long)                              \
    X(curandSetGeneratorOffset, void *, unsigned long long)                                        \
    X(curandSetGeneratorOrdering, void *, int)                                                     \
    X(curandGenerate, void *, void *, size_t)                                                      \
    X(curandGenerateUniform, void *, void *, size_t)                                               \
    X(curandGenerateUniformDouble, void *, void *, size_t)                                         \
    X(curandGenerateNormal, void *, void *, size_t, float, float)                                  \
    X(curandGenerateNormalDouble, void *, void *, size_t, double, double)                          \
    X(curandGenerateLogNormal, void *, void *, size_t, float, float)                               \
    X(curandGenerateLogNormalDouble, void *, void *, size_t, double, double)                       \
    X(curandGeneratePoisson, void *, void *, size_t, double)

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define CURAND_POINTER(name, ...) int (*name)(__VA_ARGS__);
extern struct curand {
    CURAND_FUNCTIONS(CURAND_POINTER)
    int version;
} curand;

/* Sets `curand`, or says what to install. TENSORWELL_CURAND may name the library's file. */
bool curand_load(struct error *error);

bool curand_check(int status, const char *call, struct error *error);
#define CURAND_CALL(error, name, ...) curand_check(curand.name(__VA_ARGS__), #name, error)
