/* Every input of the float32 logarithm, sine and cosine, against the C library's float64 ones.
 * Prints the worst errors as a Markdown table, and fails if they break the promised bounds. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels/lanes/scalar.h" /* first: the stages are written over it */

#include "kernels/generators/stages.h"

#define ROUNDING 0x1p-24 /* of one float32 operation, relative */
#define NORMAL_BOUND 5e-7
#define EXPONENTIAL_BOUND 3e-7

/* Keeps the largest magnitude. Unlike fmax, it also keeps a NaN. */
static void note(double *worst, double error)
{
    if (isnan(error) || fabs(error) > *worst)
        *worst = fabs(error);
}

int main(void)
{
    double logarithm = 0, radius = 0, sine = 0, cosine = 0, largest = 0;
    for (uint32_t bits = 0x00800000; bits < 0x7f800000; bits++) { /* every positive normal float */
        const float x = as_f32(bits), found = minus_2_log_f32(x);
        const double exact = -2 * log((double)x);
        note(&logarithm, x == 1 ? found : found / exact - 1);
        if (x >= 0x1p-32F && x < 1) { /* the range of the uniform that gives a radius */
            note(&radius, (sqrtf(found) - sqrt(exact)) / fmax(1, sqrt(exact)));
            note(&largest, sqrtf(found));
        }
    }
    for (uint64_t angle = 0; angle <= UINT32_MAX; angle++) {
        float x = 0, y = 0;
        double exact_x = 0, exact_y = 0;
        polar_f32(1, (uint32_t)angle, &x, &y);
        sincos((double)angle * (2 * M_PI * 0x1p-32), &exact_y, &exact_x);
        note(&cosine, x - exact_x);
        note(&sine, y - exact_y);
    }
    /* With a radius other than 1, the cosine takes one more rounding and the sine two. */
    const double normal = radius + fmax(cosine + ROUNDING, sine + 2 * ROUNDING);
    const double exponential = logarithm + ROUNDING;
    printf("| float32, every input | worst error | bound |\n|---|--:|--:|\n"
           "| logarithm, relative | %.2e | |\n| sine, absolute | %.2e | |\n"
           "| cosine, absolute | %.2e | |\n| r, over max(1, r) | %.2e | |\n| largest r | %.4f | "
           "6.67 |\n"
           "| so any normal, over max(1, r), at most | %.2e | %.0e |\n"
           "| so any exponential, relative, at most | %.2e | %.0e |\n",
           logarithm, sine, cosine, radius, largest, normal, NORMAL_BOUND, exponential,
           EXPONENTIAL_BOUND);
    if (normal <= NORMAL_BOUND && exponential <= EXPONENTIAL_BOUND && largest < 6.67)
        return EXIT_SUCCESS;
    return EXIT_FAILURE;
}
