/* A WebDataset shard. Every sample takes the same room: a member for each field, which is a tar
 * header, an npy header, the elements and zeros up to a whole block. */
#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"
#include "proto/folders/dataset/format.h"
#include "proto/formats/npy.h"
#include "proto/formats/tar.h"

#define MAX_SAMPLE_DIGITS 19
static_assert(MAX_SAMPLE_DIGITS + MAX_FIELD_NAME_BYTES + sizeof "..npy" - 1 <= TAR_MAX_NAME_BYTES,
              "every member's name fits its header");

/* A field with a small share of the file is made this much at a time. If it were read as far as
 * the file goes, it would hold for long the slabs that a large field needs. */
#define MINOR_FIELD_BYTES ((uint64_t)64 << 10)
#define MINOR_FIELD_SHARE 4 /* one part in so many */

static const uint8_t zeros[TAR_END_BYTES];

struct tar_layout {
    int digits;            /* of a sample's number */
    uint64_t stride;       /* from one sample to the next */
    uint64_t *offsets;     /* in a sample, of each member and of the end */
    struct span headers[]; /* each member's two, for sample 0 */
};

static bool write_npy_header(const struct field *field, struct buffer *header, struct error *error)
{
    struct plan sample = field->plan;
    sample.rank--;
    memmove(sample.shape, sample.shape + 1, (size_t)sample.rank * sizeof *sample.shape);
    return npy_write(&sample, header, error);
}

static bool check_field(const struct field *field, struct error *error)
{
    struct buffer npy;
    if (!write_npy_header(field, &npy, error))
        return false;
    free(npy.data);
    return field->sample_bytes <= TAR_MAX_MEMBER_BYTES - npy.length ||
           fail_key(error, "shape",
                    "a member of a tar file must be under 8 GiB with its npy header, and a sample "
                    "has %s bytes; use the format safetensors, npy or raw",
                    integer_digits(field->sample_bytes).text);
}

static bool write_headers(struct dataset *dataset, const struct field *field, int digits,
                          struct span *headers, struct error *error)
{
    struct buffer npy;
    if (!job_poll(error) || !write_npy_header(field, &npy, error))
        return false;
    uint8_t *bytes = dataset_allocate(dataset, TAR_BLOCK_BYTES + npy.length, error);
    if (bytes) {
        char name[TAR_MAX_NAME_BYTES + 1];
        memset(name, '0', (size_t)digits);
        snprintf(name + digits, sizeof name - (size_t)digits, ".%s.npy", field->name);
        tar_write_header(bytes, name, npy.length + field->sample_bytes);
        memcpy(bytes + TAR_BLOCK_BYTES, npy.data, npy.length);
        *headers = (struct span){.data = bytes, .length = TAR_BLOCK_BYTES + npy.length};
    }
    free(npy.data);
    return bytes != NULL;
}

static const void *lay_out(struct dataset *dataset, uint64_t samples, const char *metadata,
                           struct error *error)
{
    (void)metadata;
    const size_t count = dataset->field_count;
    struct tar_layout *layout =
        dataset_allocate(dataset, sizeof *layout + count * sizeof *layout->headers, error);
    if (!layout)
        return NULL;
    layout->offsets = dataset_allocate(dataset, (count + 1) * sizeof *layout->offsets, error);
    if (!layout->offsets)
        return NULL;
    layout->digits = (int)strlen(integer_digits(dataset->samples - 1).text);
    for (size_t k = 0; k < count; k++) {
        const struct field *field = dataset->fields[k];
        if (!write_headers(dataset, field, layout->digits, &layout->headers[k], error))
            return NULL;
        const uint64_t used = layout->headers[k].length + field->sample_bytes;
        layout->stride += (used + TAR_BLOCK_BYTES - 1) / TAR_BLOCK_BYTES * TAR_BLOCK_BYTES;
        layout->offsets[k + 1] = layout->stride;
    }
    const uint128 size = (uint128)samples * layout->stride + TAR_END_BYTES;
    return dataset_check_file_size(size, error) ? layout : NULL;
}

static uint64_t file_size(const struct dataset_file *file)
{
    const struct tar_layout *layout = file->layout;
    return file->samples * layout->stride + TAR_END_BYTES;
}

/* The offset in a field's tensor at which the file has arrived, at this position. */
static uint64_t field_offset_at(const struct dataset_file *file, size_t field, uint64_t position)
{
    const struct tar_layout *layout = file->layout;
    const uint64_t sample_bytes = file->dataset->fields[field]->sample_bytes;
    const uint64_t start = layout->offsets[field] + layout->headers[field].length;
    position = min_u64(position, file->samples * layout->stride);
    const uint64_t sample = file->first_sample + position / layout->stride;
    const uint64_t within = position % layout->stride;
    return sample * sample_bytes + (within > start ? min_u64(within - start, sample_bytes) : 0);
}

static struct piece piece_at(const struct dataset_file *file, struct file_range range,
                             uint8_t *room)
{
    const struct tar_layout *layout = file->layout;
    const uint64_t members_end = file->samples * layout->stride;
    if (range.position >= members_end)
        return piece_from(zeros, TAR_END_BYTES, range.position - members_end);

    const uint64_t sample = file->first_sample + range.position / layout->stride;
    const uint64_t in_sample = range.position % layout->stride;
    const size_t k = offset_at_or_before(layout->offsets, file->dataset->field_count, in_sample);
    const uint64_t in_member = in_sample - layout->offsets[k];
    const struct span *headers = &layout->headers[k];
    if (in_member < headers->length) {
        memcpy(room, headers->data, headers->length);
        tar_number_header(room, sample, layout->digits);
        return piece_from(room, headers->length, in_member);
    }

    const uint64_t sample_bytes = file->dataset->fields[k]->sample_bytes;
    const uint64_t in_elements = in_member - headers->length;
    if (in_elements >= sample_bytes)
        return piece_from(zeros, layout->offsets[k + 1] - in_sample, 0);
    struct piece piece = {
        .field = k,
        .offset = sample * sample_bytes + in_elements,
        .length = sample_bytes - in_elements,
        .stop = field_offset_at(file, k, range.end),
    };
    if (sample_bytes < layout->stride / MINOR_FIELD_SHARE)
        piece.stop = min_u64(piece.stop, piece.offset + piece.length + MINOR_FIELD_BYTES);
    return piece;
}

const struct dataset_format dataset_tar = {
    .name = "tar",
    .aliases = "webdataset",
    .extension = "tar",
    .media_type = "application/x-tar",
    .interleaves_fields = true,
    .check = check_field,
    .lay_out = lay_out,
    .size = file_size,
    .piece = piece_at,
};
