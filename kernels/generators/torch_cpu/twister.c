#include "kernels/generators/torch_cpu/twister.h"

#include <stdlib.h>
#include <string.h>

#define MIN_JUMP ((uint64_t)1 << 22) /* making this many words costs about as much as a jump */
/* Jumps are multiples of this, so that the gaps between a slice's rows share a polynomial. */
#define JUMP_UNIT ((uint64_t)1 << 16)
#define KEPT_JUMPS 16

struct jumps {
    struct {
        uint64_t distance; /* 0 while unused */
        uint64_t polynomial[POLYNOMIAL_LIMBS];
    } kept[KEPT_JUMPS];
    size_t oldest;
};

size_t twister_jump_bytes(uint64_t words)
{
    return words >= MIN_JUMP ? sizeof(struct jumps) : 0;
}

static void restart(struct twister *twister)
{
    uint32_t word = twister->seed;
    for (uint32_t k = 0; k < TWISTER_WORDS; k++) {
        twister->words[k] = word;
        word = 1812433253U * (word ^ word >> 30) + k + 1;
    }
    twister->next = 0;
    twister->head = 0;
}

void twister_open(struct twister *twister, const struct torch_cpu_operations *operations,
                  uint32_t seed)
{
    twister->operations = operations;
    twister->seed = seed;
    twister->jumps = NULL;
    restart(twister);
}

void twister_close(struct twister *twister)
{
    free(twister->jumps);
}

/* Makes the next words, at most TWISTER_SCRATCH, and returns them untempered. */
static const uint32_t *advance(struct twister *twister, size_t count)
{
    if (twister->head + whole_steps(count) > TWISTER_SCRATCH) {
        memmove(twister->words, twister->words + twister->head, TWISTER_WORDS * sizeof(uint32_t));
        twister->head = 0;
    }
    uint32_t *state = twister->words + twister->head;
    twister->operations->twist(state, whole_steps(count));
    twister->head += count;
    twister->next += count;
    return state + TWISTER_WORDS;
}

static const uint64_t *polynomial_for(struct jumps *jumps, uint64_t distance)
{
    for (size_t k = 0; k < KEPT_JUMPS; k++)
        if (jumps->kept[k].distance == distance)
            return jumps->kept[k].polynomial;
    const size_t slot = jumps->oldest;
    jumps->oldest = (slot + 1) % KEPT_JUMPS;
    jumps->kept[slot].distance = distance;
    polynomial_power(distance, jumps->kept[slot].polynomial);
    return jumps->kept[slot].polynomial;
}

/* A step is a linear map that is a root of the characteristic polynomial. So `distance` steps equal
 * t^distance modulo that polynomial: a sum of some of the next 19937 states. */
static bool jump(struct twister *twister, uint64_t distance, struct error *error)
{
    if (!twister->jumps)
        twister->jumps = calloc(1, sizeof *twister->jumps);
    if (!twister->jumps)
        return fail_memory(error);
    uint32_t *words = calloc(TWISTER_WORDS + 64 * POLYNOMIAL_LIMBS, sizeof *words);
    if (!words)
        return fail_memory(error);
    memcpy(words, twister->words + twister->head, TWISTER_WORDS * sizeof *words);
    twister->operations->twist(words, whole_steps(TWISTER_DEGREE));
    twister->operations->combine(words, polynomial_for(twister->jumps, distance), twister->words);
    free(words);
    twister->head = 0;
    twister->next += distance;
    return true;
}

static bool seek(struct twister *twister, uint64_t word, struct error *error)
{
    if (word < twister->next)
        restart(twister);
    const uint64_t distance = word - twister->next;
    if (distance >= MIN_JUMP && !jump(twister, distance - distance % JUMP_UNIT, error))
        return false;
    while (word - twister->next > TWISTER_SCRATCH)
        advance(twister, TWISTER_SCRATCH);
    advance(twister, word - twister->next);
    return true;
}

bool twister_read(struct twister *twister, uint64_t first, size_t count, uint8_t *out,
                  struct error *error)
{
    if (!seek(twister, first, error))
        return false;
    twister->operations->temper(advance(twister, count), whole_steps(count), out);
    return true;
}
