/* A WebDataset shard, as a ustar archive. A sample is a member for each field: a tar header, an npy
 * or JPEG file, and zeros up to a whole block. */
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
    struct samples samples;
    struct span headers; /* tar's and the file's own, for sample 0 at its full length */
};

struct tar_layout {
    struct file_layout layout;
    int digits; /* of a sample's number */
    uint64_t samples;
    uint64_t mean_stride; /* from one sample to the next */
    uint64_t even_stride; /* the part of a stride that is not ragged */
    size_t count;
    const struct member **ragged; /* layout.window_count of them */
    struct member members[];
};

/* One sample's member in a file. */
struct place {
    uint64_t sample, length;
    size_t field;
    uint64_t start, end;
};

/* With its tar header, and before the zeros. */
static uint64_t unpadded_bytes(const struct member *member, uint64_t length)
{
    const struct sample_form *form = member->samples.form;
    return member->headers.length + used_bytes(form, length) + (form->jpeg ? JPEG_END_BYTES : 0);
}

static uint64_t member_bytes(const struct samples *samples, uint64_t length)
{
    const uint64_t bytes = unpadded_bytes((const struct member *)samples, length);
    return divide_up(bytes, BLOCK_BYTES) * BLOCK_BYTES;
}

/* Headers */

static void write_octal(char *text, int digits, uint64_t value)
{
    for (int k = digits - 1; k >= 0; k--, value >>= 3)
        text[k] = (char)('0' + (value & 7));
}

/* The header of a field's member in sample 0, with a size of 0. */
static void write_tar_header(uint8_t header[BLOCK_BYTES], int digits, const char *field,
                             const char *extension)
{
    struct ustar fields = {
        .mode = "0000644",
        .owner = "0000000",
        .group = "0000000",
        .size = "00000000000",
        .time = "00000000000",
        .type = '0',
        .magic = "ustar",
        .version = {'0', '0'},
    };
    snprintf(fields.name, sizeof fields.name, "%0*d.%s.%s", digits, 0, field, extension);

    /* The checksum is the sum of all bytes, with spaces in its own place. */
    memset(fields.checksum, ' ', sizeof fields.checksum);
    unsigned sum = 0;
    for (size_t k = 0; k < sizeof fields; k++)
        sum += ((const uint8_t *)&fields)[k];
    write_octal(fields.checksum, CHECKSUM_DIGITS, sum);
    fields.checksum[CHECKSUM_DIGITS] = '\0';
    memcpy(header, &fields, sizeof fields);
}

/* Writes a number over the zeros that end here, and returns what it adds to the checksum. */
static uint64_t write_over_zeros(char *end, uint64_t number, unsigned base)
{
    uint64_t sum = 0;
    for (; number > 0; number /= base) {
        *--end = (char)('0' + number % base);
        sum += number % base;
    }
    return sum;
}

/* Gives a header from write_tar_header its sample's number and its size. */
static void complete_tar_header(struct ustar *header, uint64_t number, int digits, uint64_t size)
{
    uint64_t sum = 0;
    for (int k = 0; k < CHECKSUM_DIGITS; k++)
        sum = 8 * sum + (uint64_t)(header->checksum[k] - '0');
    sum += write_over_zeros(header->name + digits, number, 10);
    sum += write_over_zeros(header->size + sizeof header->size - 1, size, 8);
    write_octal(header->checksum, CHECKSUM_DIGITS, sum);
}

static bool write_sample_npy(const struct stored_tensor *field, struct buffer *header,
                             struct error *error)
{
    struct stored_tensor sample = {.dtype = field->dtype, .rank = field->rank - 1};
    memcpy(sample.shape, field->shape + 1, (size_t)sample.rank * sizeof *sample.shape);
    return npy_write_header(&sample, header, error);
}

/* Segments */

struct search {
    const struct tar_layout *tar;
    struct open_samples *open;
};

static uint64_t sample_start(const void *context, uint64_t sample)
{
    const struct search *search = context;
    const struct tar_layout *tar = search->tar;
    uint64_t start = sample * tar->even_stride;
    for (size_t k = 0; k < tar->layout.window_count; k++)
        start += totals_before(&tar->ragged[k]->samples, search->open, sample).bytes;
    return start;
}

static struct place place_of(const struct tar_layout *tar, struct open_samples *open,
                             uint64_t sample, size_t field, uint64_t start)
{
    const struct samples *samples = &tar->members[field].samples;
    const struct totals own =
        is_ragged(samples->form) ? totals_of(samples, open, sample, 1) : samples->each;
    return (struct place){
        .sample = sample,
        .length = own.length,
        .field = field,
        .start = start,
        .end = start + own.bytes,
    };
}

/* Goes on from the member that was found last, if the offset is in that member or just after. */
static const struct place *find_member(const struct tar_layout *tar, struct open_samples *open,
                                       uint64_t offset)
{
    struct place *place = open->place;
    if (place->end == 0 || offset < place->start || offset > place->end) {
        const struct search search = {.tar = tar, .open = open};
        const uint64_t sample = find_start(tar->samples, offset, sample_start, &search);
        *place = place_of(tar, open, sample, 0, sample_start(&search, sample));
    }
    while (offset >= place->end) {
        if (place->field + 1 < tar->count)
            *place = place_of(tar, open, place->sample, place->field + 1, place->end);
        else
            *place = place_of(tar, open, place->sample + 1, 0, place->end);
    }
    return place;
}

static void write_headers(const struct tar_layout *tar, const struct place *place,
                          const struct segment_query *query)
{
    const struct member *member = &tar->members[place->field];
    const struct sample_form *form = member->samples.form;
    uint8_t *own_header = query->scratch + BLOCK_BYTES;
    memcpy(query->scratch, member->headers.data, member->headers.length);
    complete_tar_header((struct ustar *)query->scratch, query->samples->first + place->sample,
                        tar->digits, unpadded_bytes(member, place->length) - BLOCK_BYTES);
    if (form->jpeg)
        jpeg_write_header(form->jpeg, place->length, own_header);
    else if (is_ragged(form))
        npy_shorten(own_header, member->headers.length - BLOCK_BYTES, place->length);
}

static struct segment values_segment(const struct tar_layout *tar, const struct place *place,
                                     uint64_t at, uint64_t wanted)
{
    const struct sample_form *form = tar->members[place->field].samples.form;
    struct sample_read read = {
        .field = place->field,
        .sample = place->sample,
        .length = place->length,
        .at = at,
        .wanted = wanted,
        .stride = tar->mean_stride,
        .end = tar->samples,
    };
    if (form->pitch < tar->mean_stride / MINOR_FIELD_DIVISOR)
        read.end = min_u64(read.end, place->sample + 1 + MINOR_FIELD_BYTES / form->pitch);
    return sample_segment(&tar->members[place->field].samples, &read);
}

static struct segment segment_at(const struct file_layout *layout,
                                 const struct segment_query *query)
{
    const struct tar_layout *tar = (const struct tar_layout *)layout;
    if (query->offset >= layout->size - END_BYTES)
        return zeros_segment(layout->size - query->offset);

    const struct place *place = find_member(tar, query->samples, query->offset);
    const struct member *member = &tar->members[place->field];
    const struct sample_form *form = member->samples.form;
    uint64_t at = query->offset - place->start;
    if (at < member->headers.length) {
        write_headers(tar, place, query);
        return bytes_segment(query->scratch, member->headers.length, at);
    }
    at -= member->headers.length;
    const uint64_t value_bytes = used_bytes(form, place->length);
    if (at < value_bytes)
        return values_segment(tar, place, at, query->end - query->offset);
    at -= value_bytes;
    if (form->jpeg && at < JPEG_END_BYTES)
        return bytes_segment(JPEG_END, JPEG_END_BYTES, at);
    return zeros_segment(place->end - query->offset);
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

/* A JPEG's own header is left as zeros, for write_headers. */
static bool lay_out_headers(struct member *member, const struct stored_tensor *field, int digits,
                            struct arena *arena, struct error *error)
{
    const bool is_jpeg = member->samples.form->jpeg != NULL;
    struct buffer npy = {0};
    if (!is_jpeg && !write_sample_npy(field, &npy, error))
        return false;
    const size_t length = BLOCK_BYTES + (is_jpeg ? JPEG_HEADER_BYTES : npy.length);
    uint8_t *bytes = arena_alloc(arena, length, error);
    member->headers = (struct span){.data = bytes, .length = length};
    if (bytes)
        write_tar_header(bytes, digits, field->name, is_jpeg ? "jpg" : "npy");
    if (bytes && !is_jpeg)
        memcpy(bytes + BLOCK_BYTES, npy.data, npy.length);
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
    tar->ragged = (const struct member **)arena_alloc(arena, count * sizeof(void *), error);
    if (!tar->ragged)
        return NULL;
    tar->layout =
        (struct file_layout){.segment_at = segment_at, .place_bytes = sizeof(struct place)};
    tar->count = count;
    tar->samples = contents->describe(contents->context, 0).shape[0];
    tar->digits = (int)strlen(integer_digits(contents->dataset_samples - 1).text);
    uint128 bytes = 0;
    for (size_t k = 0; k < count; k++) {
        const struct stored_tensor field = contents->describe(contents->context, k);
        struct member *member = &tar->members[k];
        member->samples = (struct samples){
            .form = contents->form_of(contents->context, k),
            .count = tar->samples,
            .file_bytes = member_bytes,
        };
        if (!job_poll(error) || !lay_out_headers(member, &field, tar->digits, arena, error))
            return NULL;
        bytes += samples_measure(&member->samples, &tar->layout.window_count);
        if (is_ragged(member->samples.form))
            tar->ragged[member->samples.window_number] = member;
        else
            tar->even_stride += member->samples.each.bytes;
    }
    tar->mean_stride = (uint64_t)(bytes / tar->samples);
    tar->layout.size = (uint64_t)(bytes + END_BYTES);
    return check_dataset_file_size(bytes + END_BYTES, error) ? &tar->layout : NULL;
}

const struct file_format tar_format = {
    .info = &(const struct format_info){.name = "tar", .media_type = "application/x-tar"},
    .extension = "tar",
    .aliases = "webdataset",
    .check = check,
    .lay_out = lay_out,
};
