/* The operations that translated kernels call. Every value, float or not, travels as its bits. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "thread.h"

__extension__ typedef unsigned __int128 wide_unsigned;
__extension__ typedef __int128 wide_signed;

/* memory.c. Each check sets the thread's fault if it returns false. */
bool may_load(struct thread *thread, uint64_t address, unsigned bytes);
bool may_load_parameter(struct thread *thread, uint64_t address, unsigned bytes);
bool may_store(struct thread *thread, uint64_t address, unsigned bytes);
bool may_use_local(struct thread *thread, uint64_t address, unsigned bytes, const void *frame,
                   uint64_t frame_bytes);
/* The running thread block's shared memory, from address 0. A kernel has `size` bytes of it. */
extern uint32_t shared_memory[];
#define MAX_SHARED_BYTES (48 << 10)
bool may_share(struct thread *thread, uint64_t address, uint64_t size);
bool wait_at_barrier(struct thread *thread);
/* A word of sm_90's constant bank 0. A bad offset sets the thread's fault. */
uint32_t bank_word(struct thread *thread, uint32_t offset);

/* integers.c. `bits` is the width of the operands. */
uint64_t shift_left(uint64_t value, uint32_t amount, unsigned bits);
uint64_t shift_right(uint64_t value, uint32_t amount, unsigned bits);
int64_t shift_right_signed(int64_t value, uint32_t amount);
uint64_t extract_field(uint64_t value, uint32_t start, uint32_t length, unsigned bits,
                       bool is_signed);
uint64_t insert_field(uint64_t field, uint64_t into, uint32_t start, uint32_t length,
                      unsigned bits);
uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selectors);
uint32_t leading_zeros(uint64_t value, unsigned bits);
uint64_t reverse_bits(uint64_t value, unsigned bits);

enum format {
    FORMAT_E4M3,
    FORMAT_E5M2,
    FORMAT_F16,
    FORMAT_BF16,
    FORMAT_F32,
    FORMAT_F64
};

enum rounding {
    TO_NEAREST,
    TO_ZERO,
    DOWNWARD,
    UPWARD
};

/* formats.c. With `finite`, what is too large becomes the largest finite value. */
uint64_t convert_float(enum format to, enum format from, uint64_t bits, enum rounding rounding,
                       bool finite);
uint64_t float_from_integer(enum format to, wide_signed value, enum rounding rounding);
/* -0 is below +0. A NaN loses to a number, unless `nan_wins`. */
uint64_t float_extreme(enum format format, uint64_t a, uint64_t b, bool least, bool nan_wins);

enum operation {
    ADD,
    MULTIPLY,
    MULTIPLY_ADD,
    DIVIDE,
    RECIPROCAL,
    SQUARE_ROOT,
    /* Only machine code has the rest. The hardware approximates them, and this does not. */
    RECIPROCAL_ROOT,
    SINE_OF_TURNS,
    COSINE_OF_TURNS,
    LOG2,
    EXP2
};

/* arithmetic.c. An operation ignores the operands that it does not need. */
uint32_t compute_f32(enum operation operation, enum rounding rounding, uint32_t a, uint32_t b,
                     uint32_t c);
uint64_t compute_f64(enum operation operation, enum rounding rounding, uint64_t a, uint64_t b,
                     uint64_t c);
uint64_t round_to_integer(enum format format, uint64_t bits, enum rounding rounding);
/* Saturates at the ends of the integer type. */
uint64_t integer_from_float(enum format from, uint64_t bits, enum rounding rounding,
                            unsigned integer_bits, bool is_signed);
/* Clamps to [0, 1]; NaN becomes 0. */
uint32_t saturate_f32(uint32_t bits);
/* A subnormal becomes a zero of its sign. */
uint32_t flush_f32(uint32_t bits);

union f32 {
    uint32_t bits;
    float value;
};
union f64 {
    uint64_t bits;
    double value;
};
#define VALUE_F32(x) ((union f32){.bits = (x)}.value)
#define VALUE_F64(x) ((union f64){.bits = (x)}.value)
