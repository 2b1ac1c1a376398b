#include "kernels/generators/torch_cpu/twister.h"

#include <string.h>

#define TOP_LIMB (TWISTER_DEGREE / 64)
#define TOP_BITS (TWISTER_DEGREE % 64)
#define PRODUCT_LIMBS ((size_t)2 * POLYNOMIAL_LIMBS)
/* The highest of the lower terms is 623 below the degree. So this many limbs can be reduced at
 * once, and nothing lands among them. */
#define CHUNK_LIMBS ((size_t)8)

/* The exponents whose powers add up to t^19937, found by Berlekamp-Massey from one output bit. */
static const uint16_t lower_terms[] = {
    0,     1189,  1416,  1585,  1643,  1870,  2493,  2773,  3000,  3227,  3454,  3681,  3908,
    4135,  4362,  4753,  5661,  6337,  6569,  7129,  7477,  7525,  7583,  7752,  7979,  8206,
    9505,  9901,  9969,  10128, 10693, 10761, 10920, 11089, 11147, 11157, 11215, 11321, 11374,
    11384, 11485, 11611, 11712, 11717, 11838, 11881, 11944, 11997, 12277, 12335, 12393, 12504,
    12509, 12620, 12673, 12731, 12736, 12789, 12905, 12958, 12963, 13137, 13185, 13190, 13243,
    13301, 13412, 13528, 13533, 13639, 13697, 13760, 13813, 13866, 14093, 14151, 14209, 14320,
    14325, 14436, 14547, 14552, 14605, 14721, 14774, 14779, 14953, 15001, 15006, 15059, 15117,
    15228, 15344, 15349, 15455, 15513, 15576, 15629, 15682, 15909, 15967, 16025, 16136, 16141,
    16252, 16363, 16368, 16421, 16537, 16590, 16595, 16817, 16822, 16875, 16933, 17044, 17160,
    17271, 17329, 17445, 17498, 17725, 17783, 17841, 17952, 18068, 18179, 18237, 18406, 18633,
    18691, 18860, 19087, 19314};

/* Puts a zero after each bit, which is how a polynomial over GF(2) is squared. */
static uint64_t spread(uint32_t bits)
{
    uint64_t x = bits;
    x = (x | x << 16) & 0x0000ffff0000ffffU;
    x = (x | x << 8) & 0x00ff00ff00ff00ffU;
    x = (x | x << 4) & 0x0f0f0f0f0f0f0f0fU;
    x = (x | x << 2) & 0x3333333333333333U;
    return (x | x << 1) & 0x5555555555555555U;
}

/* Replaces the terms of CHUNK_LIMBS limbs, from t^19937 of `limbs` up, with lower ones. */
static void reduce_chunk(uint64_t *limbs)
{
    uint64_t *top = limbs + TOP_LIMB;
    uint64_t chunk[CHUNK_LIMBS + 2] = {0}; /* between two zeros */
    uint64_t any = 0;
    for (size_t k = 0; k < CHUNK_LIMBS; k++) {
        chunk[k + 1] = top[k] >> TOP_BITS | top[k + 1] << (64 - TOP_BITS);
        any |= chunk[k + 1];
    }
    if (any == 0)
        return;
    top[0] &= ((uint64_t)1 << TOP_BITS) - 1;
    memset(top + 1, 0, CHUNK_LIMBS * sizeof *top);
    for (size_t term = 0; term < sizeof lower_terms / sizeof *lower_terms; term++) {
        uint64_t *to = limbs + lower_terms[term] / 64;
        const unsigned shift = lower_terms[term] % 64;
        for (size_t k = 0; k <= CHUNK_LIMBS; k++) /* two steps, since C cannot shift by 64 */
            to[k] ^= chunk[k + 1] << shift | chunk[k] >> 1 >> (63 - shift);
    }
}

_Static_assert(POLYNOMIAL_LIMBS % CHUNK_LIMBS == 0, "the chunks cover a product's upper half");

void polynomial_power(uint64_t exponent, uint64_t power[POLYNOMIAL_LIMBS])
{
    memset(power, 0, POLYNOMIAL_LIMBS * sizeof *power);
    power[0] = 1;
    for (int bit = 63 - __builtin_clzll(exponent | 1); bit >= 0; bit--) {
        const unsigned times_t = (exponent >> bit) & 1;
        uint64_t product[PRODUCT_LIMBS];
        for (size_t k = 0; k < POLYNOMIAL_LIMBS; k++) {
            product[2 * k] = spread((uint32_t)power[k]) << times_t;
            product[2 * k + 1] = spread((uint32_t)(power[k] >> 32)) << times_t;
        }
        for (size_t end = POLYNOMIAL_LIMBS; end > 0; end -= CHUNK_LIMBS)
            reduce_chunk(product + end - CHUNK_LIMBS);
        memcpy(power, product, POLYNOMIAL_LIMBS * sizeof *power);
    }
}
