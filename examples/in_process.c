/* Makes a tensor, or a range of its bytes, with no daemon, and writes it to standard output.
 *
 *     cc in_process.c $(pkg-config --cflags --libs tensorwell-engine) -o in_process
 *     ./in_process 'shape=4096,4096&dist=normal&seed=42' [NAME] [OFFSET LENGTH] >x.bin
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tensorwell_engine.h>

static int write_range(tw_tensor *tensor, uint64_t offset, uint64_t length)
{
    static unsigned char chunk[8 << 20];
    while (length > 0) {
        const size_t count = length < sizeof chunk ? (size_t)length : sizeof chunk;
        if (tw_tensor_fill(tensor, offset, count, chunk) != TW_ENGINE_OK) {
            fprintf(stderr, "%s\n", tw_engine_error_message());
            return EXIT_FAILURE;
        }
        if (fwrite(chunk, 1, count, stdout) != count || fflush(stdout) != 0) {
            perror("standard output");
            return EXIT_FAILURE;
        }
        offset += count;
        length -= count;
    }
    return EXIT_SUCCESS;
}

/* A name is escaped: in a spec, "Gemm/a+b" as it is would mean "Gemm/a b". Free the result. */
static char *spec_with_name(const char *spec, const char *name)
{
    char *escaped = tw_escape(name);
    if (!escaped)
        return NULL;
    const size_t size = strlen(spec) + strlen(escaped) + sizeof "&name=";
    char *named = malloc(size);
    if (named)
        snprintf(named, size, "%s&name=%s", spec, escaped);
    free(escaped);
    return named;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 5) {
        fprintf(stderr, "usage: in_process SPEC [NAME] [OFFSET LENGTH]\n");
        return EXIT_FAILURE;
    }
    char *named = NULL;
    if (argc == 3 || argc == 5) {
        named = spec_with_name(argv[1], argv[2]);
        if (!named) {
            fprintf(stderr, "out of memory\n");
            return EXIT_FAILURE;
        }
    }
    tw_tensor *tensor = NULL;
    const tw_engine_status opened = tw_tensor_open(named ? named : argv[1], &tensor);
    free(named);
    if (opened != TW_ENGINE_OK) {
        fprintf(stderr, "%s\n", tw_engine_error_message());
        return EXIT_FAILURE;
    }
    const tw_description *description = tw_tensor_describe(tensor);
    fprintf(stderr, "%" PRIu64 " bytes of %s: %s\n", description->bytes, description->dtype,
            description->url);

    uint64_t offset = 0, length = description->bytes;
    if (argc >= 4) {
        offset = strtoull(argv[argc - 2], NULL, 10);
        length = strtoull(argv[argc - 1], NULL, 10);
    }
    const int status = write_range(tensor, offset, length);
    tw_tensor_close(tensor);
    return status;
}
