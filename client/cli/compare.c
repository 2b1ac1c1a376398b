#include "client/cli/compare.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdalign.h>
#include <stdarg.h>
#include <string.h>

#include "kernels/reader.h"
#include "proto/element.h"

#define BLOCK_BYTES ((size_t)96 << 10) /* both copies stay in the cache */

/* Text from a file must not drive the terminal. */
static void print_plain(const char *text)
{
    for (; *text; text++)
        putchar(iscntrl((unsigned char)*text) ? '?' : *text);
}

static void print_name(const char *name)
{
    if (!name)
        return;
    print_plain(name);
    fputs(": ", stdout);
}

void mismatch(struct tally *tally, const char *name, const char *format, ...)
{
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    print_name(name);
    print_plain(line);
    putchar('\n');
    tally->mismatch = true;
}

static void print_value(const char *label, const struct dtype *dtype, const uint8_t *element)
{
    printf("  %s %s (0x", label, element_text(dtype, element).text);
    for (size_t at = dtype->size; at-- > 0;)
        printf("%02x", element[at]);
    puts(")");
}

static void print_first(const struct plan *plan, const char *name, uint64_t index, uint64_t offset,
                        const uint8_t *expected, const uint8_t *found)
{
    uint64_t coordinates[MAX_RANK], rest = index;
    for (int k = 0; k < plan->rank; k++) {
        const int axis = plan->spec.column_major ? k : plan->rank - 1 - k;
        coordinates[axis] = rest % plan->shape[axis];
        rest /= plan->shape[axis];
    }
    print_name(name);
    printf("first difference at element %" PRIu64 ", coordinates [%s], byte offset %" PRIu64 "\n",
           index, shape_text(coordinates, plan->rank, ", ").text, offset);
    print_value("expected", plan->spec.dtype, expected);
    print_value("found   ", plan->spec.dtype, found);
}

static bool compare_blocks(struct input *input, struct reader *reader, const char *name,
                           struct tally *own, struct error *error)
{
    static alignas(64) uint8_t scratch[BLOCK_BYTES], found[BLOCK_BYTES];
    const struct plan *plan = reader->plan;
    const size_t size = plan->spec.dtype->size;
    const uint64_t start = input->position;
    while (own->elements < plan->count) {
        struct span expected;
        size_t got = 0;
        if (!reader_next(reader, scratch, sizeof scratch, &expected, error) ||
            !input_read(input, found, expected.length, &got, error))
            return false;
        const bool equal = memcmp(expected.data, found, got) == 0;
        for (size_t at = 0; !equal && at + size <= got; at += size) {
            const uint64_t index = own->elements + at / size;
            if (memcmp(expected.data + at, found + at, size) != 0 && own->differing++ == 0)
                print_first(plan, name, index, start + index * size, expected.data + at,
                            found + at);
        }
        own->elements += got / size;
        if (got < expected.length) {
            mismatch(own, name,
                     "%s is too short: it ends after %" PRIu64 " bytes, at element %" PRIu64
                     " of %" PRIu64 "; %" PRIu64 " bytes are missing",
                     input->name, input->position, own->elements, plan->count,
                     start + plan->bytes - input->position);
            break;
        }
    }
    return true;
}

bool compare_tensor(struct input *input, const struct plan *plan, struct engine *engine,
                    const char *name, struct tally *tally, struct error *error)
{
    struct device *device = engine_pick(engine, plan, plan->bytes, error);
    struct reader reader;
    struct tally own = {0};
    if (!device)
        return false;
    reader_open(&reader, device, plan, 0, plan->bytes);
    bool ok = compare_blocks(input, &reader, name, &own, error);
    reader_close(&reader);
    device_forget(plan);
    if (own.differing > 0) {
        print_name(name);
        printf("%" PRIu64 " of %" PRIu64 " elements differ\n", own.differing, own.elements);
    }
    tally->elements += own.elements;
    tally->differing += own.differing;
    tally->mismatch |= own.mismatch;
    return ok;
}
