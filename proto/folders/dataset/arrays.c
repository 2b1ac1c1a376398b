/* The formats in which a field's samples lie together, as one array: raw, npy and safetensors. */
#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"
#include "proto/folders/dataset/format.h"
#include "proto/formats/npy.h"
#include "proto/formats/safetensors.h"

/* The piece that begins `at` bytes into a field's array. */
static struct piece array_piece(const struct dataset_file *file, size_t field, uint64_t at,
                                struct file_range range)
{
    const uint64_t sample_bytes = file->dataset->fields[field]->sample_bytes;
    const uint64_t offset = file->first_sample * sample_bytes + at;
    const uint64_t length = min_u64(file->samples * sample_bytes - at, range.end - range.position);
    return (struct piece){
        .field = field, .offset = offset, .length = length, .stop = offset + length};
}

/* A file for each field. The layout is each field's header, which raw leaves empty. */

static struct span *allocate_headers(struct dataset *dataset, struct error *error)
{
    return dataset_allocate(dataset, dataset->field_count * sizeof(struct span), error);
}

static const void *lay_out_raw(struct dataset *dataset, uint64_t samples, const char *metadata,
                               struct error *error)
{
    (void)metadata;
    for (size_t k = 0; k < dataset->field_count; k++)
        if (!dataset_check_file_size((uint128)samples * dataset->fields[k]->sample_bytes, error))
            return NULL;
    return allocate_headers(dataset, error);
}

static const void *lay_out_npy(struct dataset *dataset, uint64_t samples, const char *metadata,
                               struct error *error)
{
    (void)metadata;
    struct span *headers = allocate_headers(dataset, error);
    for (size_t k = 0; headers && k < dataset->field_count; k++) {
        const struct plan plan = field_header_plan(dataset->fields[k], samples);
        struct buffer header;
        if (!job_poll(error) || !npy_write(&plan, &header, error) ||
            !dataset_keep(dataset, &header, &headers[k], error) ||
            !dataset_check_file_size((uint128)headers[k].length + plan.bytes, error))
            return NULL;
    }
    return headers;
}

static const struct span *lone_header(const struct dataset_file *file)
{
    const struct span *headers = file->layout;
    return &headers[file->field];
}

static uint64_t lone_size(const struct dataset_file *file)
{
    const uint64_t sample_bytes = file->dataset->fields[file->field]->sample_bytes;
    return lone_header(file)->length + file->samples * sample_bytes;
}

static struct piece lone_piece(const struct dataset_file *file, struct file_range range,
                               uint8_t *room) // NOLINT(readability-non-const-parameter)
{
    (void)room;
    const struct span *header = lone_header(file);
    if (range.position < header->length)
        return piece_from(header->data, header->length, range.position);
    return array_piece(file, file->field, range.position - header->length, range);
}

const struct dataset_format dataset_raw = {
    .name = "raw",
    .aliases = "bin",
    .extension = "bin",
    .media_type = "application/octet-stream",
    .has_file_per_field = true,
    .lay_out = lay_out_raw,
    .size = lone_size,
    .piece = lone_piece,
};

const struct dataset_format dataset_npy = {
    .name = "npy",
    .aliases = "",
    .extension = "npy",
    .media_type = "application/x-npy",
    .has_file_per_field = true,
    .lay_out = lay_out_npy,
    .size = lone_size,
    .piece = lone_piece,
};

/* safetensors */

struct safetensors_layout {
    struct span header;
    size_t *order;      /* of the fields' data: wider types first, as in a checkpoint */
    uint64_t offsets[]; /* after the header, of each in that order and of the end */
};

static bool check_safetensor(const struct field *field, struct error *error)
{
    return safetensors_can_hold(&field->plan, error);
}

static void order_by_width(const struct dataset *dataset, size_t *order)
{
    unsigned widest = 0;
    for (size_t k = 0; k < dataset->field_count; k++)
        if (dataset->fields[k]->plan.dtype->size > widest)
            widest = dataset->fields[k]->plan.dtype->size;
    for (unsigned width = widest; width > 0; width--)
        for (size_t k = 0; k < dataset->field_count; k++)
            if (dataset->fields[k]->plan.dtype->size == width)
                *order++ = k;
}

static bool write_entries(const struct dataset *dataset, struct safetensors_layout *layout,
                          uint64_t samples, struct buffer *header, struct error *error)
{
    for (size_t k = 0; k < dataset->field_count; k++) {
        const struct field *field = dataset->fields[layout->order[k]];
        const struct plan plan = field_header_plan(field, samples);
        if (!job_poll(error) ||
            !safetensors_entry(header, field->name, &plan, layout->offsets[k], error))
            return false;
        layout->offsets[k + 1] = layout->offsets[k] + plan.bytes;
    }
    return true;
}

static const void *lay_out_safetensors(struct dataset *dataset, uint64_t samples,
                                       const char *metadata, struct error *error)
{
    const size_t count = dataset->field_count;
    struct safetensors_layout *layout =
        dataset_allocate(dataset, sizeof *layout + (count + 1) * sizeof *layout->offsets, error);
    if (!layout)
        return NULL;
    layout->order = dataset_allocate(dataset, count * sizeof *layout->order, error);
    if (!layout->order)
        return NULL;
    order_by_width(dataset, layout->order);

    struct buffer header;
    if (!safetensors_begin(&header, metadata, error))
        return NULL;
    const bool has_entries = write_entries(dataset, layout, samples, &header, error);
    const bool ok = safetensors_finish(&header, has_entries, error) &&
                    dataset_keep(dataset, &header, &layout->header, error) &&
                    dataset_check_file_size(layout->header.length + layout->offsets[count], error);
    return ok ? layout : NULL;
}

static uint64_t safetensors_size(const struct dataset_file *file)
{
    const struct safetensors_layout *layout = file->layout;
    return layout->header.length + layout->offsets[file->dataset->field_count];
}

static struct piece safetensors_piece(const struct dataset_file *file, struct file_range range,
                                      uint8_t *room) // NOLINT(readability-non-const-parameter)
{
    (void)room;
    const struct safetensors_layout *layout = file->layout;
    if (range.position < layout->header.length)
        return piece_from(layout->header.data, layout->header.length, range.position);
    const uint64_t at = range.position - layout->header.length;
    const size_t k = offset_at_or_before(layout->offsets, file->dataset->field_count, at);
    return array_piece(file, layout->order[k], at - layout->offsets[k], range);
}

const struct dataset_format dataset_safetensors = {
    .name = "safetensors",
    .aliases = "",
    .extension = "safetensors",
    .media_type = "application/x-safetensors",
    .takes_metadata = true,
    .check = check_safetensor,
    .lay_out = lay_out_safetensors,
    .size = safetensors_size,
    .piece = safetensors_piece,
};
