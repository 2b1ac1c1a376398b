/* Usage: emit_library <queries >tensors
 * What emit.c writes, through the installed libtensorwell-engine. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <tensorwell_engine.h>

int main(void)
{
    static uint8_t bytes[1 << 20];
    for (char query[1024]; fgets(query, sizeof query, stdin);) {
        query[strcspn(query, "\n")] = '\0';
        tw_tensor *tensor = NULL;
        if (tw_tensor_open(query, &tensor) != TW_ENGINE_OK)
            errx(EXIT_FAILURE, "%s: %s", query, tw_engine_error_message());
        const uint64_t length = tw_tensor_describe(tensor)->bytes;
        if (length > sizeof bytes)
            errx(EXIT_FAILURE, "%s: the tensor is too large", query);
        if (tw_tensor_fill(tensor, 0, length, bytes) != TW_ENGINE_OK)
            errx(EXIT_FAILURE, "%s: %s", query, tw_engine_error_message());
        tw_tensor_close(tensor);
        fwrite(&length, sizeof length, 1, stdout);
        fwrite(bytes, 1, length, stdout);
    }
    return EXIT_SUCCESS;
}
