#include "client/cli/input.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool fail_read(const struct input *input, struct error *error)
{
    return fail(error, STATUS_NOT_FOUND, "cannot read %s: %s", input->name, strerror(errno));
}

bool input_open(struct input *input, const char *path, struct error *error)
{
    if (strcmp(path, "-") == 0)
        *input = (struct input){.file = stdin, .name = "standard input"};
    else
        *input = (struct input){.file = fopen(path, "re"), .name = path};
    if (!input->file)
        return fail_read(input, error);
    /* Reads are large, and a buffer would be one more copy. */
    setvbuf(input->file, NULL, _IONBF, 0);
    input->prefix_length = fread(input->prefix, 1, sizeof input->prefix, input->file);
    return !ferror(input->file) || fail_read(input, error);
}

bool input_read(struct input *input, void *out, size_t length, size_t *got, struct error *error)
{
    *got = 0;
    if (input->position < input->prefix_length) {
        *got = least_of(length, input->prefix_length - input->position);
        memcpy(out, input->prefix + input->position, *got);
    }
    *got += fread((char *)out + *got, 1, length - *got, input->file);
    input->position += *got;
    return !ferror(input->file) || fail_read(input, error);
}

uint64_t input_extent(const struct input *input, off_t *offset)
{
    struct stat file;
    if (fstat(fileno(input->file), &file) != 0 || !S_ISREG(file.st_mode))
        return 0;
    *offset = ftello(input->file);
    if (input->position < input->prefix_length)
        *offset -= (off_t)(input->prefix_length - input->position);
    if (*offset < 0 || *offset >= file.st_size)
        return 0;
    return (uint64_t)(file.st_size - *offset);
}

bool input_skip(struct input *input, uint64_t length, struct error *error)
{
    char ignored[65536];
    off_t offset = 0;
    /* Seek over as much as a regular file has, and read the rest. */
    const uint64_t extent = length > sizeof ignored ? input_extent(input, &offset) : 0;
    const uint64_t step = least_of(length, extent);
    if (step >= input->prefix_length && step > 0 &&
        fseeko(input->file, offset + (off_t)step, SEEK_SET) == 0) {
        input->position += step;
        length -= step;
    }
    while (length > 0) {
        size_t got = 0;
        if (!input_read(input, ignored, least_of(length, sizeof ignored), &got, error))
            return false;
        if (got == 0)
            break;
        length -= got;
    }
    return true;
}

static bool read_header(struct input *input, enum format format, char *header, size_t length,
                        struct error *error)
{
    size_t got = 0;
    if (!input_read(input, header, length, &got, error))
        return false;
    if (got < length)
        return fail(error, STATUS_INVALID, "the %s header is damaged: the file ends inside it",
                    formats[format].name);
    return true;
}

char *input_header(struct input *input, enum format format, size_t *length, struct error *error)
{
    if (!stored_header_length(format, (struct text){input->prefix, input->prefix_length}, length,
                              error))
        return NULL;
    char *header = malloc(*length);
    if (!header) {
        fail_memory(error);
        return NULL;
    }
    if (!read_header(input, format, header, *length, error)) {
        free(header);
        return NULL;
    }
    return header;
}

void input_close(struct input *input)
{
    if (input->file)
        fclose(input->file);
    input->file = NULL;
}

enum format format_of_path(const char *path)
{
    const char *dot = path ? strrchr(path, '.') : NULL;
    for (enum format format = 0; dot && format < FORMAT_COUNT; format++)
        if (text_names(text_of(dot + 1), formats[format].name, formats[format].extensions))
            return format;
    return FORMAT_COUNT;
}
