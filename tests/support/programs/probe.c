/* Makes the library calls that its arguments name, one after another. Data goes to standard output,
 * and a line of JSON for each call to standard error. */
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tensorwell.h>
#include <unistd.h>

#define GUARD 0x5a

static tw_client *client;
static tw_connection *connection;
static tw_buffer *buffer, *other_buffer;
static tw_info info = TW_INFO_INIT;
static int gpu = -2;
static int contexts = -2; /* see inspect_cuda */

static uint64_t number(const char *text)
{
    return strcmp(text, "end") == 0 ? TW_TO_END : strtoull(text, NULL, 10);
}

static int write_out(void *stop, const void *data, size_t length)
{
    return stop || fwrite(data, 1, length, stdout) != length;
}

static tw_status fetch(const char *spec, size_t capacity)
{
    unsigned char *out = capacity < SIZE_MAX ? malloc(capacity + 1) : NULL;
    if (!out)
        abort();
    out[capacity] = GUARD;
    const tw_status status = tw_fetch(client, spec, out, capacity, &info);
    if (out[capacity] != GUARD)
        abort();
    if (status == TW_OK)
        write_out(NULL, out, info.bytes);
    free(out);
    return status;
}

/* The driver's functions, for what a CUDA program does around its calls to the library. */
static struct {
    int (*init)(unsigned), (*count)(int *), (*state)(int, unsigned *, int *);
    int (*retain)(void **, int), (*release)(int), (*reset)(int);
    int (*set_current)(void *), (*push)(void *), (*pop)(void **);
    int (*copy)(void *, const void *, size_t);
} cuda;

static int load_cuda(int mode)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | mode);
    if (!driver)
        return 0;
    *(void **)&cuda.init = dlsym(driver, "cuInit");
    *(void **)&cuda.count = dlsym(driver, "cuDeviceGetCount");
    *(void **)&cuda.state = dlsym(driver, "cuDevicePrimaryCtxGetState");
    *(void **)&cuda.retain = dlsym(driver, "cuDevicePrimaryCtxRetain");
    *(void **)&cuda.release = dlsym(driver, "cuDevicePrimaryCtxRelease_v2");
    *(void **)&cuda.reset = dlsym(driver, "cuDevicePrimaryCtxReset_v2");
    *(void **)&cuda.set_current = dlsym(driver, "cuCtxSetCurrent");
    *(void **)&cuda.push = dlsym(driver, "cuCtxPushCurrent_v2");
    *(void **)&cuda.pop = dlsym(driver, "cuCtxPopCurrent_v2");
    *(void **)&cuda.copy = dlsym(driver, "cuMemcpyDtoH_v2");
    return 1;
}

/* Sets `contexts`: -2 if the driver is not loaded, -1 if it is not initialised, and otherwise a
 * bit for each GPU that has a context. */
static tw_status inspect_cuda(void)
{
    int count = 0, active = 0;
    if (!load_cuda(RTLD_NOLOAD))
        contexts = -2;
    else
        contexts = cuda.count(&count) == 0 ? 0 : -1;
    for (int ordinal = 0; ordinal < count; ordinal++) {
        if (cuda.state(ordinal, &(unsigned){0}, &active))
            abort();
        contexts |= active << ordinal;
    }
    return TW_OK;
}

/* As cudaSetDevice. */
static tw_status set_device(int ordinal)
{
    void *context = NULL;
    if (!load_cuda(0) || cuda.init(0) || cuda.retain(&context, ordinal) ||
        cuda.set_current(context))
        abort();
    return TW_OK;
}

/* As cudaDeviceReset. */
static tw_status reset_device(int ordinal)
{
    if (!load_cuda(0) || cuda.reset(ordinal))
        abort();
    return TW_OK;
}

static void write_from_gpu(const void *data, size_t bytes)
{
    void *context = NULL, *copy = malloc(bytes);
    if (!copy || !load_cuda(0) || cuda.retain(&context, gpu) || cuda.push(context) ||
        cuda.copy(copy, data, bytes) || cuda.pop(&context) || cuda.release(gpu))
        abort();
    write_out(NULL, copy, bytes);
    free(copy);
}

static void write_from(const void *data, size_t bytes)
{
    if (gpu < 0)
        write_out(NULL, data, bytes);
    else
        write_from_gpu(data, bytes);
}

static tw_status dump(void)
{
    void *data = NULL;
    const tw_status status = tw_map(buffer, &data, &gpu);
    if (status == TW_OK && data)
        write_from(data, info.bytes);
    return status;
}

/* Writes a line "NAME DTYPE BYTES EXTENT..." for each tensor, and then its bytes. */
static tw_status dump_entries(void)
{
    void *data = NULL;
    const tw_status status = tw_map(buffer, &data, &gpu);
    for (size_t k = 0; status == TW_OK && k < tw_entry_count(buffer); k++) {
        const tw_entry *entry = tw_entry_at(buffer, k);
        const char *first = (const char *)data + entry->offset;
        if (tw_entry_find(buffer, entry->name) != entry || (uintptr_t)first % 256 != 0)
            abort();
        printf("%s %s %" PRIu64, entry->name, entry->dtype, entry->bytes);
        for (uint32_t axis = 0; axis < entry->rank; axis++)
            printf(" %" PRIu64, entry->shape[axis]);
        putchar('\n');
        if (entry->bytes > 0)
            write_from(first, entry->bytes);
    }
    if (tw_entry_at(buffer, tw_entry_count(buffer)) || tw_entry_find(buffer, "absent"))
        abort();
    return status;
}

/* Overwrites a tensor in host memory with zeros. */
static tw_status clear_entry(const char *name)
{
    void *data = NULL;
    const tw_entry *entry = tw_entry_find(buffer, name);
    const tw_status status = tw_map(buffer, &data, NULL);
    if (status == TW_OK)
        memset((char *)data + entry->offset, 0, entry->bytes);
    return status;
}

static const char *null_if_dash(const char *word)
{
    return strcmp(word, "-") == 0 ? NULL : word;
}

/* The child makes the calls up to "exit". The parent waits for it, and goes on from there. */
static tw_status fork_until_exit(char ***cursor)
{
    int ending = 0;
    fflush(stdout);
    const pid_t child = fork();
    if (child == 0)
        return TW_OK;
    if (child < 0 || waitpid(child, &ending, 0) != child || ending != 0)
        abort();
    while (strcmp(**cursor, "exit") != 0)
        ++*cursor;
    ++*cursor;
    return TW_OK;
}

/* As a program built against a header whose tw_info ended before `reserved`. */
static tw_status describe_with_short_info(const char *spec)
{
    info.struct_size = offsetof(tw_info, reserved);
    info.reserved = GUARD;
    const tw_status status = tw_describe(client, spec, &info);
    if (info.reserved != GUARD)
        abort();
    return status;
}

static tw_status call(char ***cursor)
{
    char **word = *cursor;
#define IS(name, arguments) (strcmp(word[0], name) == 0 && (*cursor += 1 + (arguments)))
    if (IS("open", 1))
        return tw_client_open(word[1], &client);
    if (IS("token", 1))
        return tw_client_set_token(client, word[1]);
    if (IS("trust", 1))
        return tw_client_set_ca_file(client, word[1]);
    if (IS("timeout", 1))
        return tw_client_set_timeout(client, (uint32_t)number(word[1]));
    if (IS("describe", 1))
        return tw_describe(client, word[1], &info);
    if (IS("describe-short", 1))
        return describe_with_short_info(word[1]);
    if (IS("describe-unset", 1))
        return tw_describe(client, word[1], &(tw_info){0});
    if (IS("fetch", 2))
        return fetch(word[1], number(word[2]));
    if (IS("stream", 3))
        return tw_stream(client, word[1], number(word[2]), number(word[3]), write_out, NULL, &info);
    if (IS("cancel", 1))
        return tw_stream(client, word[1], 0, TW_TO_END, write_out, &info, NULL);
    if (IS("connect", 1))
        return tw_connect(word[1], &connection);
    if (IS("share", 1))
        return tw_share(connection, word[1], &buffer, &info);
    if (IS("share-checkpoint", 3))
        return tw_share_checkpoint(connection, null_if_dash(word[1]), null_if_dash(word[2]),
                                   null_if_dash(word[3]), &buffer);
    if (IS("entries", 0))
        return dump_entries();
    if (IS("clear", 1))
        return clear_entry(word[1]);
    if (IS("refill", 1))
        return tw_refill(buffer, word[1], &info);
    if (IS("dump", 0))
        return dump();
    if (IS("release", 0)) {
        tw_buffer *released = buffer;
        buffer = NULL;
        return tw_release(released);
    }
    if (IS("swap", 0)) {
        tw_buffer *first = buffer;
        buffer = other_buffer;
        other_buffer = first;
        return TW_OK;
    }
    if (IS("inspect", 0))
        return inspect_cuda();
    if (IS("set-device", 1))
        return set_device((int)number(word[1]));
    if (IS("reset-device", 1))
        return reset_device((int)number(word[1]));
    if (IS("fork", 0))
        return fork_until_exit(cursor);
    if (IS("exit", 0)) {
        fflush(stdout);
        _Exit(0);
    }
    if (IS("disconnect", 0)) {
        tw_disconnect(connection);
        connection = NULL;
        return TW_OK;
    }
    if (IS("wait", 0)) { /* for the end of standard input */
        getchar();
        return TW_OK;
    }
    abort();
}

static void report(tw_status status)
{
    fprintf(stderr, "{\"status\": %d, \"contexts\": %d, \"gpu_uuid\": \"%s\", \"shape\": [",
            (int)status, contexts, tw_gpu_uuid(buffer));
    for (uint32_t axis = 0; axis < info.rank; axis++)
        fprintf(stderr, "%s%" PRIu64, axis ? ", " : "", info.shape[axis]);
    fprintf(stderr,
            "], \"bytes\": %" PRIu64 ", \"seed\": %" PRIu64 ", \"dtype\": \"%s\", \"device\": "
            "\"%s\", \"column_major\": %" PRIu32 ", \"gpu\": %d, \"version\": \"%s\", \"field\": "
            "\"%s\", \"message\": \"",
            info.bytes, info.seed, info.dtype, info.device, info.column_major, gpu, tw_version(),
            status ? tw_error_field() : "");
    for (const char *c = status ? tw_error_message() : ""; *c; c++)
        fputc(*c < ' ' || *c == '"' || *c == '\\' ? '?' : *c, stderr);
    fputs("\"}\n", stderr);
}

int main(int argc, char **argv)
{
    for (char **cursor = argv + 1; cursor < argv + argc;)
        report(call(&cursor));
    tw_release(buffer);
    tw_release(other_buffer);
    tw_disconnect(connection);
    tw_client_close(client);
    return 0;
}
