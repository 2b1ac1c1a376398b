/* Compiled once for each instruction set. */
#include LANES_HEADER

#include "kernels/cpu/overlay/overlay.h"
#include "kernels/math/integer.h"
#include "kernels/stages/tile.h"

#include "kernels/math/philox4x32.h"
#include "kernels/overlay/marks.h"

/* The two calls let the compiler hoist whatever consecutive groups have in common. */
static void make_words(const struct program *restrict p, const struct groups *groups, size_t count,
                       uint8_t *out)
{
    if (groups->low)
        philox_words(p, *groups, count, out);
    else
        philox_words(p, (struct groups){.first = groups->first}, count, out);
}

LANE_FN void mark_each(const struct rates *rates, const uint8_t *in, size_t count, uint8_t *out)
{
    EACH_VECTOR (at, count, VECTOR32)
        store_low8(out + at / 4, rate_marks(rates, load_u32(in + at)));
}

static void mark_at_rates(const struct program *restrict p, const uint8_t *in, size_t count,
                          uint8_t *out)
{
    if (p->rates.count == 1) { /* a constant count removes the inner loop */
        const struct rates one = {.count = 1, .limits = {p->rates.limits[0]}};
        mark_each(&one, in, count, out);
    } else {
        mark_each(&p->rates, in, count, out);
    }
}

static void mark_two_of_four(const struct program *p, const uint8_t *in, size_t count, uint8_t *out)
{
    (void)p;
    EACH_VECTOR (at, count, VECTOR32)
        store_u32(out + at, bits_to_bytes(two_of_four_bits(load_u32(in + at))));
}

/* Compilers vectorise a loop of a fixed length even at -O2, so most of the work is in those. */
#define ERASE_STEP 64

#define DEFINE_ERASE(name, type)                                                                   \
    LANE_FN void name##_one(uint8_t mark, uint8_t *out)                                            \
    {                                                                                              \
        type element = 0;                                                                          \
        memcpy(&element, out, sizeof element);                                                     \
        element &= (type)((type)mark - 1);                                                         \
        memcpy(out, &element, sizeof element);                                                     \
    }                                                                                              \
    static void name(const uint8_t *restrict marks, size_t count, uint8_t *restrict out)           \
    {                                                                                              \
        size_t at = 0;                                                                             \
        for (; at + ERASE_STEP <= count; at += ERASE_STEP)                                         \
            for (size_t k = 0; k < ERASE_STEP; k++)                                                \
                name##_one(marks[at + k], out + (at + k) * sizeof(type));                          \
        for (; at < count; at++)                                                                   \
            name##_one(marks[at], out + at * sizeof(type));                                        \
    }

DEFINE_ERASE(erase8, uint8_t)
DEFINE_ERASE(erase16, uint16_t)
DEFINE_ERASE(erase32, uint32_t)
DEFINE_ERASE(erase64, uint64_t)

static void erase(const uint8_t *marks, size_t count, size_t element_bytes, uint8_t *out)
{
    if (element_bytes == 1)
        erase8(marks, count, out);
    else if (element_bytes == 2)
        erase16(marks, count, out);
    else if (element_bytes == 4)
        erase32(marks, count, out);
    else
        erase64(marks, count, out);
}

const struct overlay_operations OF_ISA(overlay_operations) = {
    .rates = {.walk_view = OF_ISA(walk_view),
              .batch = BATCH,
              .draws[MARK_DRAW].source = make_words,
              .stores[MARK_STORE] = mark_at_rates},
    .two_of_four = {.walk_view = OF_ISA(walk_view),
                    .batch = BATCH,
                    .draws[MARK_DRAW].source = make_words,
                    .stores[MARK_STORE] = mark_two_of_four},
    .erase = erase,
};
