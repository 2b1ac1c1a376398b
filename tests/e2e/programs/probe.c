/* Makes the library calls that its arguments name, one after another. Data goes to standard output,
 * and a line of JSON for each call to standard error. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorwell.h>

#define GUARD 0x5a

static tw_client *client;
static tw_connection *connection;
static tw_buffer *buffer;
static tw_info info = TW_INFO_INIT;
static int gpu = -2;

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
    unsigned char *out = malloc(capacity > 0 ? capacity : 1);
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

/* The stand-in's device memory can be read like any other. */
static tw_status dump(void)
{
    void *data = NULL;
    const tw_status status = tw_map(buffer, &data, &gpu);
    if (status == TW_OK && data)
        write_out(NULL, data, info.bytes);
    return status;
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
    if (IS("refill", 1))
        return tw_refill(buffer, word[1], &info);
    if (IS("dump", 0))
        return dump();
    if (IS("release", 0)) {
        tw_buffer *released = buffer;
        buffer = NULL;
        return tw_release(released);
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
    fprintf(stderr, "{\"status\": %d, \"shape\": [", (int)status);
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
    tw_disconnect(connection);
    tw_client_close(client);
    return 0;
}
