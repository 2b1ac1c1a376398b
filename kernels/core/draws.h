/* Every draw. The functions are in each generator's stages.h. A row is one of
 *
 *     X(id, source, values, use)              the source makes the values
 *     X(id, transform, values, use, from)     the transform makes them from the source `from`
 *
 * `use` says what plans do with the draw, and so which CUDA kernels are built for it:
 *
 *     NEVER_STORED    its values are always the dtype's own bytes
 *     ALWAYS_STORED   they always go through a store
 *     MAY_BE_STORED   either, by dtype and parameters
 *     ONLY_FEEDS      no plan has it; other draws start from it
 *
 * Emulation fails if a kernel is built that no spec reaches. */
#pragma once

/* The draws with which `philox` makes float32, bfloat16 or float16. They can be quantised. */
#define NARROW_SOURCES(X)                                                                          \
    X(DRAW_CONSTANT, constant, VALUES_FINAL, NEVER_STORED)                                         \
    X(DRAW_IDENTITY32, identity32, VALUES_U32, MAY_BE_STORED)                                      \
    X(DRAW_RANGE32, range32, VALUES_F32, MAY_BE_STORED)                                            \
    X(DRAW_LINEAR32, linear32, VALUES_F32, MAY_BE_STORED)                                          \
    X(DRAW_LINSPACE32, linspace32, VALUES_F32, MAY_BE_STORED)                                      \
    X(DRAW_LIST, repeated_list, VALUES_FINAL, NEVER_STORED)                                        \
    X(DRAW_PERMUTATION, permutation, VALUES_FINAL, NEVER_STORED)                                   \
    X(DRAW_WEIGHTED, weighted_indices, VALUES_FINAL, NEVER_STORED)                                 \
    X(DRAW_DISTINCT, distinct_indices, VALUES_FINAL, NEVER_STORED)                                 \
    X(DRAW_REJECTION32, rejection32, VALUES_F32, ALWAYS_STORED)

#define NARROW_TRANSFORMS(X)                                                                       \
    X(DRAW_BERNOULLI, bernoulli, VALUES_U32, MAY_BE_STORED, DRAW_BITS)                             \
    X(DRAW_UNIFORM32, uniform32, VALUES_F32, MAY_BE_STORED, DRAW_BITS)                             \
    X(DRAW_NORMAL32, normal32, VALUES_F32, MAY_BE_STORED, DRAW_BITS)                               \
    X(DRAW_LOGNORMAL32, lognormal32, VALUES_F32, MAY_BE_STORED, DRAW_BITS)                         \
    X(DRAW_EXPONENTIAL32, exponential32, VALUES_F32, MAY_BE_STORED, DRAW_BITS)                     \
    X(DRAW_TRUNCATED32, truncated32, VALUES_F32, ALWAYS_STORED, DRAW_BITS)

#define OTHER_SOURCES(X)                                                                           \
    X(DRAW_BITS, philox_words, VALUES_FINAL, NEVER_STORED)                                         \
    X(DRAW_STORAGE, storage_groups, VALUES_FINAL, NEVER_STORED)                                    \
    X(DRAW_STORAGE_BYTES, storage_bytes, VALUES_FINAL, NEVER_STORED)                               \
    X(DRAW_IDENTITY64, identity64, VALUES_U64, NEVER_STORED)                                       \
    X(DRAW_RANGE64, range64, VALUES_F64, NEVER_STORED)                                             \
    X(DRAW_LINEAR64, linear64, VALUES_F64, NEVER_STORED)                                           \
    X(DRAW_LINSPACE64, linspace64, VALUES_F64, NEVER_STORED)                                       \
    X(DRAW_INTEGER32, integer32, VALUES_U32, MAY_BE_STORED)                                        \
    X(DRAW_INTEGER64, integer64, VALUES_U64, NEVER_STORED)                                         \
    X(DRAW_REJECTION64, rejection64, VALUES_F64, ALWAYS_STORED)                                    \
    X(DRAW_TF_TRUNCATED32, tf_truncated32, VALUES_F32, MAY_BE_STORED)                              \
    X(DRAW_TF_TRUNCATED64, tf_truncated64, VALUES_F64, NEVER_STORED)                               \
    X(DRAW_TORCH_WORDS32, torch_words32, VALUES_U32, ONLY_FEEDS)                                   \
    X(DRAW_TORCH_WORDS64, torch_words64, VALUES_U64, ONLY_FEEDS)                                   \
    X(DRAW_TORCH_NORMAL32, torch_normal32, VALUES_F32, MAY_BE_STORED)                              \
    X(DRAW_TORCH_NORMAL64, torch_normal64, VALUES_F64, NEVER_STORED)                               \
    X(DRAW_JAX_WORDS32, jax_words32, VALUES_U32, MAY_BE_STORED)                                    \
    X(DRAW_JAX_WORDS64, jax_words64, VALUES_U64, NEVER_STORED)

#define OTHER_TRANSFORMS(X)                                                                        \
    X(DRAW_RANDINT32, randint32, VALUES_U32, MAY_BE_STORED, DRAW_BITS)                             \
    X(DRAW_RANDINT64, randint64, VALUES_U64, MAY_BE_STORED, DRAW_BITS)                             \
    X(DRAW_RANDINT128, randint128, VALUES_U128, ALWAYS_STORED, DRAW_BITS)                          \
    X(DRAW_UNIFORM64, uniform64, VALUES_F64, MAY_BE_STORED, DRAW_BITS)                             \
    X(DRAW_NORMAL64, normal64, VALUES_F64, MAY_BE_STORED, DRAW_BITS)                               \
    X(DRAW_LOGNORMAL64, lognormal64, VALUES_F64, MAY_BE_STORED, DRAW_BITS)                         \
    X(DRAW_EXPONENTIAL64, exponential64, VALUES_F64, MAY_BE_STORED, DRAW_BITS)                     \
    X(DRAW_TRUNCATED64, truncated64, VALUES_F64, ALWAYS_STORED, DRAW_BITS)                         \
    X(DRAW_TF_MODULO32, modulo32, VALUES_U32, NEVER_STORED, DRAW_BITS)                             \
    X(DRAW_TF_MODULO64, tf_modulo64, VALUES_U64, NEVER_STORED, DRAW_BITS)                          \
    X(DRAW_TF_UNIFORM32, tf_uniform32, VALUES_F32, MAY_BE_STORED, DRAW_BITS)                       \
    X(DRAW_TF_UNIFORM64, tf_uniform64, VALUES_F64, NEVER_STORED, DRAW_BITS)                        \
    X(DRAW_TF_NORMAL32, tf_normal32, VALUES_F32, MAY_BE_STORED, DRAW_BITS)                         \
    X(DRAW_TF_NORMAL64, tf_normal64, VALUES_F64, NEVER_STORED, DRAW_BITS)                          \
    X(DRAW_TORCH_MODULO32, modulo32, VALUES_U32, MAY_BE_STORED, DRAW_TORCH_WORDS32)                \
    X(DRAW_TORCH_MODULO64, torch_modulo64, VALUES_U64, MAY_BE_STORED, DRAW_TORCH_WORDS64)          \
    X(DRAW_TORCH_UNIFORM32, torch_uniform32, VALUES_F32, MAY_BE_STORED, DRAW_TORCH_WORDS32)        \
    X(DRAW_TORCH_UNIFORM64, torch_uniform64, VALUES_F64, NEVER_STORED, DRAW_TORCH_WORDS64)         \
    X(DRAW_JAX_UNIFORM32, jax_uniform32, VALUES_F32, MAY_BE_STORED, DRAW_JAX_WORDS32)              \
    X(DRAW_JAX_UNIFORM64, jax_uniform64, VALUES_F64, NEVER_STORED, DRAW_JAX_WORDS64)               \
    X(DRAW_JAX_NORMAL32, jax_normal32, VALUES_F32, MAY_BE_STORED, DRAW_JAX_WORDS32)                \
    X(DRAW_JAX_NORMAL64, jax_normal64, VALUES_F64, NEVER_STORED, DRAW_JAX_WORDS64)

#define NARROW_DRAWS(X) NARROW_SOURCES(X) NARROW_TRANSFORMS(X)
#define SOURCE_DRAWS(X) OTHER_SOURCES(X) NARROW_SOURCES(X)
#define TRANSFORM_DRAWS(X) OTHER_TRANSFORMS(X) NARROW_TRANSFORMS(X)
#define DRAWS(X) SOURCE_DRAWS(X) TRANSFORM_DRAWS(X)
