/* Stands for the CUDA back end in a build without nvcc. */
#include "kernels/cuda/cuda.h"

int cuda_count(struct error *why)
{
    fail(why, STATUS_UNAVAILABLE, "this program was built without CUDA");
    return 0;
}

struct device *cuda_open(int ordinal, struct error *error)
{
    (void)ordinal;
    cuda_count(error);
    return NULL;
}
