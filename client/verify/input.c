#include "client/verify/input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/disk/inputs.h"

static bool fail_read(const struct input *input, struct error *error)
{
    return fail(error, STATUS_NOT_FOUND, "cannot read %s: %s", input->name, strerror(errno));
}

/* Adds to *got, which is the count of bytes that `out` already has from the present position. */
static bool read_more(struct input *input, char *out, size_t length, size_t *got,
                      struct error *error)
{
    while (*got < length) {
        const ssize_t more =
            input->is_seekable
                ? disk_file_read(&input->file, out + *got, length - *got,
                                 input->start + input->position + *got)
                : TEMP_FAILURE_RETRY(read(input->file.fd, out + *got, length - *got));
        if (more <= 0)
            return more == 0 || fail_read(input, error);
        *got += (size_t)more;
    }
    return true;
}

static bool open_input(struct input *input, const char *path, bool reads_storage,
                       struct error *error)
{
    if (strcmp(path, "-") == 0)
        *input = (struct input){.name = "standard input", .file.fd = STDIN_FILENO};
    else
        *input = (struct input){.name = path, .file.fd = open(path, O_RDONLY | O_CLOEXEC)};
    const int fd = input->file.fd;
    struct stat file;
    if (fd < 0 || fstat(fd, &file) != 0)
        return fail_read(input, error);
    const off_t start = S_ISREG(file.st_mode) ? lseek(fd, 0, SEEK_CUR) : -1;
    if (start >= 0 && start < file.st_size) {
        input->is_seekable = true;
        input->start = (uint64_t)start;
        input->size = (uint64_t)(file.st_size - start);
    }
    if (reads_storage && (input->is_seekable || S_ISBLK(file.st_mode)))
        input->file = disk_file_open(fd, &file);
    return inputs_add(path, error) &&
           read_more(input, input->prefix, sizeof input->prefix, &input->prefix_length, error);
}

bool input_open(struct input *input, const char *path, struct error *error)
{
    return open_input(input, path, false, error);
}

bool input_open_stored(struct input *input, const char *path, struct error *error)
{
    return open_input(input, path, true, error);
}

bool input_read(struct input *input, void *out, size_t length, size_t *got, struct error *error)
{
    *got = 0;
    if (input->position < input->prefix_length) {
        *got = min_u64(length, input->prefix_length - input->position);
        memcpy(out, input->prefix + input->position, *got);
    }
    const bool ok = read_more(input, out, length, got, error);
    input->position += *got;
    return ok;
}

bool input_skip(struct input *input, uint64_t length, struct error *error)
{
    char ignored[65536];
    if (input->is_seekable && input->position < input->size) {
        const uint64_t step = min_u64(length, input->size - input->position);
        input->position += step;
        length -= step;
    }
    while (length > 0) {
        size_t got = 0;
        if (!input_read(input, ignored, min_u64(length, sizeof ignored), &got, error))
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
    disk_file_close(&input->file);
    if (input->name && input->file.fd >= 0)
        close(input->file.fd);
    input->file.fd = -1;
}

enum format format_of_path(const char *path)
{
    const char *dot = path ? strrchr(path, '.') : NULL;
    for (enum format format = 0; dot && format < FORMAT_COUNT; format++)
        if (text_names(text_of(dot + 1), formats[format].name, formats[format].extensions))
            return format;
    return FORMAT_COUNT;
}
