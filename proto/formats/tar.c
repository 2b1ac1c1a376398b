/* A WebDataset shard, as a ustar archive. Every sample takes the same number of bytes: a member for
 * each field, which is a tar header, an npy header, the elements and zeros up to a whole block. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"
#include "proto/formats/format.h"

#define BLOCK_BYTES 512
#define END_BYTES 1024 /* of zeros, after the last member */
#define MAX_MEMBER_BYTES (((uint64_t)1 << 33) - 1)
#define MAX_SAMPLE_DIGITS 19
#define CHECKSUM_DIGITS 6

/* A field that is a small fraction of the file is computed this much at a time. If it were read as
 * far as the file goes, it would hold for long the slabs that a large field needs. */
#define MINOR_FIELD_BYTES ((uint64_t)64 << 10)
#define MINOR_FIELD_DIVISOR 4

/* Numbers are octal digits, and a NUL follows each. */
struct ustar {
    char name[100], mode[8], owner[8], group[8], size[12], time[12], checksum[8];
    char type, link[100], magic[6], version[2], unused[247];
};
static_assert(sizeof(struct ustar) == BLOCK_BYTES, "a header is one block");
static_assert(MAX_SAMPLE_DIGITS + MAX_FIELD_NAME_BYTES + sizeof "..npy" <=
                  offsetof(struct ustar, mode),
              "every member's name fits its header");

struct member {
    struct span headers; /* both, for sample 0 */
    uint64_t sample_bytes;
};

struct tar_layout {
    struct file_layout layout;
    int digits; /* of a sample's number */
    uint64_t samples;
    uint64_t stride;   /* from one sample to the next */
    uint64_t *offsets; /* in a sample, of each member and of the end */
    size_t count;
    struct member members[];
};

/* Headers */

static void write_octal(char *text, int digits, uint64_t value)
{
    for (int k = digits - 1; k >= 0; k--, value >>= 3)
        text[k] = (char)('0' + (value & 7));
}

/* The header of a field's member in sample 0. */
static void write_tar_header(uint8_t header[BLOCK_BYTES], int digits, const char *field,
                             uint64_t size)
{
    struct ustar fields = {
        .mode = "0000644",
        .owner = "0000000",
        .group = "0000000",
        .time = "00000000000",
        .type = '0',
        .magic = "ustar",
        .version = {'0', '0'},
    };
    snprintf(fields.name, sizeof fields.name, "%0*d.%s.npy", digits, 0, field);
    write_octal(fields.size, sizeof fields.size - 1, size);

    /* The checksum is the sum of all bytes, with spaces in its own place. */
    memset(fields.checksum, ' ', sizeof fields.checksum);
    unsigned sum = 0;
    for (size_t k = 0; k < sizeof fields; k++)
        sum += ((const uint8_t *)&fields)[k];
    write_octal(fields.checksum, CHECKSUM_DIGITS, sum);
    fields.checksum[CHECKSUM_DIGITS] = '\0';
    memcpy(header, &fields, sizeof fields);
}

/* Writes a sample's number over the zeros with which a header's name begins. */
static void number_header(uint8_t header[BLOCK_BYTES], uint64_t number, int digits)
{
    char *checksum = (char *)header + offsetof(struct ustar, checksum);
    uint64_t sum = 0;
    for (int k = 0; k < CHECKSUM_DIGITS; k++)
        sum = 8 * sum + (uint64_t)(checksum[k] - '0');
    for (int k = digits - 1; number > 0; k--, number /= 10) {
        header[k] = (uint8_t)('0' + number % 10);
        sum += number % 10;
    }
    write_octal(checksum, CHECKSUM_DIGITS, sum);
}

static bool write_sample_npy(const struct stored_tensor *field, struct buffer *header,
                             struct error *error)
{
    struct stored_tensor sample = {.dtype = field->dtype, .rank = field->rank - 1};
    memcpy(sample.shape, field->shape + 1, (size_t)sample.rank * sizeof *sample.shape);
    return npy_write_header(&sample, header, error);
}

/* Segments */

/* The offset in a field's tensor at which the file has arrived, at this position. */
static uint64_t field_offset_at(const struct tar_layout *tar, size_t field, uint64_t position)
{
    const struct member *member = &tar->members[field];
    const uint64_t start = tar->offsets[field] + member->headers.length;
    position = min_u64(position, tar->samples * tar->stride);
    const uint64_t within = position % tar->stride;
    return position / tar->stride * member->sample_bytes +
           (within > start ? min_u64(within - start, member->sample_bytes) : 0);
}

static struct segment segment_at(const struct file_layout *layout,
                                 const struct segment_query *query)
{
    const struct tar_layout *tar = (const struct tar_layout *)layout;
    if (query->offset >= layout->size - END_BYTES)
        return zeros_segment(layout->size - query->offset);

    const uint64_t sample = query->offset / tar->stride, in_sample = query->offset % tar->stride;
    const size_t k = offset_at_or_before(tar->offsets, tar->count, in_sample);
    const struct member *member = &tar->members[k];
    const uint64_t in_member = in_sample - tar->offsets[k];
    if (in_member < member->headers.length) {
        memcpy(query->scratch, member->headers.data, member->headers.length);
        number_header(query->scratch, query->first_sample + sample, tar->digits);
        return bytes_segment(query->scratch, member->headers.length, in_member);
    }

    const uint64_t in_elements = in_member - member->headers.length;
    if (in_elements >= member->sample_bytes)
        return zeros_segment(tar->offsets[k + 1] - in_sample);
    struct segment segment = {
        .kind = SEGMENT_TENSOR,
        .length = member->sample_bytes - in_elements,
        .tensor = k,
        .offset = sample * member->sample_bytes + in_elements,
        .stop = field_offset_at(tar, k, query->end),
    };
    if (member->sample_bytes < tar->stride / MINOR_FIELD_DIVISOR)
        segment.stop = min_u64(segment.stop, segment.offset + segment.length + MINOR_FIELD_BYTES);
    return segment;
}

/* The layout */

static bool check(const struct stored_tensor *field, struct error *error)
{
    const uint64_t sample_bytes = bytes_from_axis(field, 1);
    struct buffer npy;
    if (!write_sample_npy(field, &npy, error))
        return false;
    free(npy.data);
    return sample_bytes <= MAX_MEMBER_BYTES - npy.length ||
           fail_key(error, "shape",
                    "a member of a tar file must be under 8 GiB with its npy header, and a sample "
                    "has %s bytes; use the format safetensors, npy or raw",
                    integer_digits(sample_bytes).text);
}

static bool lay_out_member(struct member *member, const struct stored_tensor *field, int digits,
                           struct arena *arena, struct error *error)
{
    struct buffer npy;
    if (!job_poll(error) || !write_sample_npy(field, &npy, error))
        return false;
    uint8_t *bytes = arena_alloc(arena, BLOCK_BYTES + npy.length, error);
    member->headers = (struct span){.data = bytes, .length = BLOCK_BYTES + npy.length};
    member->sample_bytes = bytes_from_axis(field, 1);
    if (bytes) {
        write_tar_header(bytes, digits, field->name, npy.length + member->sample_bytes);
        memcpy(bytes + BLOCK_BYTES, npy.data, npy.length);
    }
    free(npy.data);
    return bytes != NULL;
}

static const struct file_layout *lay_out(const struct file_contents *contents, struct arena *arena,
                                         struct error *error)
{
    const size_t count = contents->count;
    struct tar_layout *tar = arena_alloc(arena, sizeof *tar + count * sizeof *tar->members, error);
    if (!tar)
        return NULL;
    tar->offsets = arena_alloc(arena, (count + 1) * sizeof *tar->offsets, error);
    if (!tar->offsets)
        return NULL;
    tar->count = count;
    tar->digits = (int)strlen(integer_digits(contents->dataset_samples - 1).text);
    for (size_t k = 0; k < count; k++) {
        const struct stored_tensor field = contents->describe(contents->context, k);
        struct member *member = &tar->members[k];
        if (!lay_out_member(member, &field, tar->digits, arena, error))
            return NULL;
        tar->samples = field.shape[0];
        tar->stride +=
            divide_up(member->headers.length + member->sample_bytes, BLOCK_BYTES) * BLOCK_BYTES;
        tar->offsets[k + 1] = tar->stride;
    }
    const uint128 size = (uint128)tar->samples * tar->stride + END_BYTES;
    tar->layout = (struct file_layout){.size = (uint64_t)size, .segment_at = segment_at};
    return check_dataset_file_size(size, error) ? &tar->layout : NULL;
}

const struct file_format tar_format = {
    .info = &(const struct format_info){.name = "tar", .media_type = "application/x-tar"},
    .extension = "tar",
    .aliases = "webdataset",
    .check = check,
    .lay_out = lay_out,
};
