/* A stand-in for cuRAND's device generators: the real library's host ones, writing to the
 * stand-in's device memory. Linked with --wrap=dlsym. */
#include <string.h>

#include "standin.h"

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *__real_dlsym(void *library, const char *name);
void *__wrap_dlsym(void *library, const char *name);

/* A host generator writes at once, so what is queued must be over first. */
static int set_stream(void *generator, cudaStream_t stream)
{
    const int launch_failure = 201;
    (void)generator;
    return cudaStreamSynchronize(stream) == cudaSuccess ? 0 : launch_failure;
}

void *__wrap_dlsym(void *library, const char *name)
{
    if (strcmp(name, "curandSetStream") == 0)
        return __extension__(void *) set_stream;
    return __real_dlsym(
        library, strcmp(name, "curandCreateGenerator") == 0 ? "curandCreateGeneratorHost" : name);
}
/* NOLINTEND(bugprone-reserved-identifier) */
