/* Makes a tensor, or a range of its bytes, with no daemon, and writes it to standard output.
 *
 *     cc in_process.c $(pkg-config --cflags --libs tensorwell-engine) -o in_process
 *     ./in_process 'shape=4096,4096&dist=normal&seed=42' [OFFSET LENGTH] >x.bin
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <tensorwell_engine.h>

static int write_range(tw_tensor *tensor, uint64_t offset, uint64_t length)
{
    static unsigned char piece[8 << 20];
    while (length > 0) {
        const size_t part = length < sizeof piece ? (size_t)length : sizeof piece;
        if (tw_tensor_fill(tensor, offset, part, piece) != TW_ENGINE_OK) {
            fprintf(stderr, "%s\n", tw_engine_error_message());
            return EXIT_FAILURE;
        }
        if (fwrite(piece, 1, part, stdout) != part || fflush(stdout) != 0) {
            perror("standard output");
            return EXIT_FAILURE;
        }
        offset += part;
        length -= part;
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 4) {
        fprintf(stderr, "usage: in_process SPEC [OFFSET LENGTH]\n");
        return EXIT_FAILURE;
    }
    tw_tensor *tensor = NULL;
    if (tw_tensor_open(argv[1], &tensor) != TW_ENGINE_OK) {
        fprintf(stderr, "%s\n", tw_engine_error_message());
        return EXIT_FAILURE;
    }
    const tw_description *description = tw_tensor_describe(tensor);
    fprintf(stderr, "%" PRIu64 " bytes of %s: %s\n", description->bytes, description->dtype,
            description->url);

    uint64_t offset = 0, length = description->bytes;
    if (argc == 4) {
        offset = strtoull(argv[2], NULL, 10);
        length = strtoull(argv[3], NULL, 10);
    }
    const int status = write_range(tensor, offset, length);
    tw_tensor_close(tensor);
    return status;
}
