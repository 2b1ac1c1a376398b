/* Shares a buffer, refills it from each further spec, and writes its bytes out after every fill.
 *
 *   cc shared_buffer.c $(pkg-config --cflags --libs tensorwell) -ldl -o shared_buffer
 *   ./shared_buffer /tmp/tensorwell.sock 'shape=2,4&seed=1' 'shape=2,4&seed=2' | od -f
 *
 * A spec's values are escaped as in a URL: the name Gemm/a+b is name=Gemm%2Fa%2Bb. A program gets
 * that text from tw_escape, as in_process.c does.
 */
#include <dlfcn.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <tensorwell.h>

static bool fail(const char *message)
{
    fprintf(stderr, "shared_buffer: %s\n", message);
    return false;
}

static bool check(tw_status status)
{
    return status == TW_OK || fail(tw_error_message());
}

/* A CUDA program would call cudaSetDevice(gpu) and give `data` to a kernel. This one looks up the
 * driver's functions, so that it builds without CUDA. */
static bool copy_from_gpu(void *to, const void *data, size_t bytes, int gpu)
{
    int (*get)(int *, int), (*retain)(void **, int), (*release)(int);
    int (*push)(void *), (*pop)(void **), (*copy)(void *, const void *, size_t);
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context = NULL;
    int device = 0;
    if (!driver)
        return fail(dlerror());
    *(void **)&get = dlsym(driver, "cuDeviceGet");
    *(void **)&retain = dlsym(driver, "cuDevicePrimaryCtxRetain");
    *(void **)&release = dlsym(driver, "cuDevicePrimaryCtxRelease_v2");
    *(void **)&push = dlsym(driver, "cuCtxPushCurrent_v2");
    *(void **)&pop = dlsym(driver, "cuCtxPopCurrent_v2");
    *(void **)&copy = dlsym(driver, "cuMemcpyDtoH_v2");
    bool copied = false;
    if (get(&device, gpu) == 0 && retain(&context, device) == 0) {
        if (push(context) == 0) {
            copied = copy(to, data, bytes) == 0;
            pop(&context);
        }
        release(device);
    }
    dlclose(driver);
    return copied || fail("cannot copy from the GPU");
}

static bool write_out(const void *data, size_t bytes)
{
    if (fwrite(data, 1, bytes, stdout) != bytes || fflush(stdout) != 0)
        return fail("cannot write");
    return true;
}

static bool consume(const void *data, int gpu, const tw_info *info)
{
    fprintf(stderr, "%" PRIu64 " bytes of %s on %s\n", info->bytes, info->dtype, info->device);
    if (info->bytes == 0)
        return true;
    if (gpu < 0)
        return write_out(data, info->bytes);
    void *host = malloc(info->bytes);
    if (!host)
        return fail("out of memory");
    const bool ok = copy_from_gpu(host, data, info->bytes, gpu) && write_out(host, info->bytes);
    free(host);
    return ok;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("Usage: shared_buffer SOCKET SPEC...\n", stderr);
        return 2;
    }
    tw_connection *connection = NULL;
    tw_buffer *buffer = NULL;
    tw_info info = TW_INFO_INIT;
    void *data = NULL;
    int gpu = -1;
    bool ok = check(tw_connect(argv[1], &connection)) &&
              check(tw_share(connection, argv[2], &buffer, &info)) &&
              check(tw_map(buffer, &data, &gpu)) && consume(data, gpu, &info);
    for (int k = 3; ok && k < argc; k++) /* `data` stays where it is */
        ok = check(tw_refill(buffer, argv[k], &info)) && consume(data, gpu, &info);
    ok = check(tw_release(buffer)) && ok;
    tw_disconnect(connection);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
