/* Reads any file from its segments. While reads are consecutive, a tensor's cursor goes through it
 * once, in order, however the file cuts it up. A long segment is passed on where it is computed,
 * and short ones are computed in batches. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"
#include "kernels/core/generator.h"
#include "proto/formats/samples.h"

#define LONG_SPAN_BYTES ((size_t)32 << 10) /* shorter spans are worth a copy, to join them */
#define MAX_BATCH_BYTES ((size_t)64 << 10)
#define ALL_BATCHES_BYTES ((size_t)16 << 20)      /* of one file, however many tensors it has */
#define UNCODED_BYTES (SEGMENT_SCRATCH_BYTES / 2) /* so that they fit the scratch when widened */
#define SEGMENTS_PER_POLL 64
#define NOWHERE UINT64_MAX

struct cursor {
    size_t number; /* of its tensor */
    struct tensor *tensor;
    uint64_t limit; /* as its segments have it */
    struct reader reader;
    /* If the tensor is a ragged field: */
    struct ragged_rows rows;
    const struct samples *samples;
    struct open_samples *open;
    struct span ready; /* computed and not yet taken: in `batch`, or in one of the reader's slabs */
    uint8_t batch[];
};

struct file_reader {
    uint64_t position; /* where the last read ended; NOWHERE at first, and after a failure */
    uint64_t end;      /* how far to work ahead */
    struct span ready; /* the file's bytes from `position`, if they are computed already */
    uint8_t *scratch;  /* for a segment, and then UNCODED_BYTES. Only if the file is interleaved */
    size_t batch_bytes;
    size_t cursor_charge; /* for each open cursor, if the file can have several */
    struct cursor *latest;
    size_t cursor_count;      /* one for each interleaved tensor, or else one for all in turn */
    struct cursor *cursors[]; /* NULL unless open */
};

static struct span take(struct span *from, size_t wanted)
{
    const struct span taken = {.data = from->data, .length = min_u64(wanted, from->length)};
    from->data += taken.length;
    from->length -= taken.length;
    return taken;
}

/* Cursors */

static struct cursor **slot_of(const struct file *file, size_t number)
{
    return &file->reader->cursors[file->interleaved ? number : 0];
}

static void close_cursor(const struct file *file, struct cursor **slot)
{
    struct cursor *cursor = *slot;
    if (!cursor)
        return;
    if (file->reader->latest == cursor)
        file->reader->latest = NULL;
    reader_close(&cursor->reader);
    if (cursor->tensor != file->tensor)
        tensor_close(cursor->tensor);
    free(cursor);
    job_refund(file->reader->cursor_charge);
    *slot = NULL;
}

static void close_cursors(const struct file *file)
{
    for (size_t k = 0; k < file->reader->cursor_count; k++)
        close_cursor(file, &file->reader->cursors[k]);
}

static uint64_t used_bytes_of_row(const void *context, uint64_t row)
{
    const struct cursor *cursor = context;
    return used_bytes_ahead(cursor->samples, cursor->open, row);
}

/* The cursor of a segment's tensor, which is opened if need be; or NULL. */
static struct cursor *cursor_for(const struct file *file, const struct segment *segment,
                                 struct error *error)
{
    const struct file_reader *reader = file->reader;
    struct cursor **slot = slot_of(file, segment->tensor);
    if (*slot && (*slot)->number == segment->tensor)
        return *slot;
    close_cursor(file, slot);
    if (reader->cursor_charge > 0 && !job_charge(reader->cursor_charge, error))
        return NULL;
    struct cursor *cursor = malloc(sizeof *cursor + reader->batch_bytes);
    if (!cursor) {
        job_refund(reader->cursor_charge);
        fail_memory(error);
        return NULL;
    }
    *cursor = (struct cursor){.number = segment->tensor, .limit = segment->limit};
    if (segment->samples && is_ragged(segment->samples->form)) {
        cursor->samples = segment->samples;
        cursor->open = file->samples;
        cursor->rows = (struct ragged_rows){.pitch = segment->samples->form->pitch,
                                            .used_bytes = used_bytes_of_row,
                                            .context = cursor};
    }
    *slot = cursor;
    if (file->tensor)
        cursor->tensor = file->tensor;
    else if (job_poll(error))
        cursor->tensor = file->kind->open_tensor(file, segment->tensor, error);
    if (!cursor->tensor)
        close_cursor(file, slot);
    return *slot;
}

static bool is_spent(const struct cursor *cursor)
{
    return cursor->ready.length == 0 && cursor->reader.position == cursor->reader.end;
}

/* Aims a spent cursor at a segment, which chooses the device. Nothing is computed yet. */
static bool start_cursor(struct cursor *cursor, const struct segment *segment, struct error *error)
{
    if (segment->offset != cursor->reader.position &&
        !tensor_can_start(cursor->tensor, segment->offset, error))
        return false;
    reader_close(&cursor->reader); /* which may hold the slab that a gap ended in */
    reader_open(&cursor->reader, cursor->tensor, segment->offset, segment->stop - segment->offset);
    if (cursor->rows.pitch > 0)
        cursor->reader.rows = &cursor->rows;
    return true;
}

/* Passes over the cursor's bytes before this offset in its tensor: those that a short sample left.
 * A sequence computes them, since that costs less than a seek. */
static bool pass_gap(struct cursor *cursor, uint64_t offset, size_t batch_bytes,
                     struct error *error)
{
    struct reader *reader = &cursor->reader;
    while (!is_spent(cursor) && reader->position - cursor->ready.length < offset) {
        if (cursor->ready.length > 0)
            take(&cursor->ready, offset - (reader->position - cursor->ready.length));
        else if (tensor_has_random_access(cursor->tensor))
            reader_skip(reader, offset);
        else if (!job_poll(error) ||
                 !reader_next(reader, cursor->batch, batch_bytes, &cursor->ready, error))
            return false;
    }
    return true;
}

/* A cursor that has given its last span still holds that span's slab. This releases the slab, and
 * closes the cursor if the file has no more of its tensor. */
static void release_latest(const struct file *file)
{
    struct cursor *cursor = file->reader->latest;
    file->reader->latest = NULL;
    if (!cursor || !is_spent(cursor))
        return;
    reader_close(&cursor->reader);
    if (cursor->reader.end == cursor->limit)
        close_cursor(file, slot_of(file, cursor->number));
}

/* The first bytes of a tensor's segment, before any coding, as reader_next gives them. */
static bool next_of_tensor(const struct file *file, const struct segment *segment, uint8_t *out,
                           size_t wanted, struct span *span, struct error *error)
{
    release_latest(file);
    struct cursor *cursor = cursor_for(file, segment, error);
    if (!cursor)
        return false;
    struct reader *reader = &cursor->reader;
    file->reader->latest = cursor;
    const size_t batch_bytes = file->reader->batch_bytes;
    if (!pass_gap(cursor, segment->offset, batch_bytes, error) ||
        (is_spent(cursor) && !start_cursor(cursor, segment, error)))
        return false;
    assert(reader->position - cursor->ready.length == segment->offset);

    wanted = min_u64(wanted, segment->length);
    if (cursor->ready.length == 0) {
        const bool is_last = segment->offset + segment->length >= reader->end;
        /* A batch of long ragged samples would be half gaps. */
        const bool is_sparse = cursor->rows.pitch >= batch_bytes / 8 && !reader->device->gpu &&
                               tensor_has_random_access(cursor->tensor);
        if (is_last || is_sparse || segment->length >= batch_bytes / 4)
            return reader_next(reader, out, wanted, span, error);
        if (!reader_next(reader, cursor->batch, batch_bytes, &cursor->ready, error))
            return false;
    }
    *span = take(&cursor->ready, wanted);
    return true;
}

/* Codings */

static size_t widen(const uint8_t *restrict from, size_t length, bool is_signed,
                    uint8_t *restrict to)
{
    const uint32_t sign = is_signed ? 0x8000 : 0;
    for (size_t k = 0; k < length / 2; k++) {
        uint16_t narrow = 0;
        memcpy(&narrow, from + 2 * k, sizeof narrow);
        const uint32_t wide = (narrow ^ sign) - sign;
        memcpy(to + 4 * k, &wide, sizeof wide);
    }
    return 2 * length;
}

/* `from` must be writable up to the next multiple of 8. */
static size_t pack(uint8_t *from, size_t length, uint8_t *to)
{
    const size_t packed = (length + 7) / 8;
    memset(from + length, 0, 8 * packed - length);
    for (size_t k = 0; k < packed; k++) {
        uint64_t eight = 0;
        memcpy(&eight, from + 8 * k, sizeof eight);
        /* The product has bit 0 of byte j at bit 56 + j. */
        to[k] = (uint8_t)(eight * 0x0102040810204080U >> 56);
    }
    return packed;
}

static size_t write_runs(const uint8_t *restrict from, size_t length, uint8_t *restrict to)
{
    for (size_t k = 0; k < length; k++) {
        to[2 * k] = 2;
        to[2 * k + 1] = from[k];
    }
    return 2 * length;
}

/* Makes the start of a coded segment ready. */
static bool compute_coded(const struct file *file, struct segment segment, struct error *error)
{
    struct file_reader *reader = file->reader;
    uint8_t *uncoded = reader->scratch + SEGMENT_SCRATCH_BYTES;
    const size_t length = min_u64(segment.length, UNCODED_BYTES);
    bool is_signed = false;
    for (size_t done = 0; done < length;) {
        struct span span;
        if (!next_of_tensor(file, &segment, uncoded + done, length - done, &span, error))
            return false;
        if (span.data != uncoded + done)
            memcpy(uncoded + done, span.data, span.length);
        done += span.length;
        segment.offset += span.length;
        segment.length -= span.length;
        is_signed = reader->latest->tensor->plan.dtype->kind == KIND_SIGNED;
    }
    size_t coded = 0;
    if (segment.coding == CODING_PACKED)
        coded = pack(uncoded, length, reader->scratch);
    else if (segment.coding == CODING_RUNS)
        coded = write_runs(uncoded, length, reader->scratch);
    else
        coded = widen(uncoded, length, is_signed, reader->scratch);
    reader->ready = (struct span){reader->scratch + segment.skipped, coded - segment.skipped};
    return true;
}

/* Makes the start of a JPEG's scan ready, in `out`. */
static bool compute_scan(const struct file *file, const struct segment *segment, uint8_t *out,
                         size_t wanted, struct error *error)
{
    struct span random;
    if (!next_of_tensor(file, segment, out, wanted, &random, error))
        return false;
    jpeg_mask(segment->samples->form->jpeg, segment->offset, random.data, out, random.length);
    file->reader->ready = (struct span){.data = out, .length = random.length};
    return true;
}

/* Positions */

static bool create_reader(struct file *file, struct error *error)
{
    const size_t count = file->interleaved ? file->interleaved : 1;
    const size_t bytes = sizeof *file->reader + count * sizeof(void *);
    const size_t scratch_bytes = file->interleaved ? SEGMENT_SCRATCH_BYTES + UNCODED_BYTES : 0;
    struct file_reader *reader = file->reader = malloc(bytes + scratch_bytes);
    if (!reader)
        return fail_memory(error);
    memset(reader, 0, bytes);
    reader->cursor_count = count;
    if (file->interleaved) {
        reader->scratch = (uint8_t *)reader + bytes;
        reader->batch_bytes = min_u64(MAX_BATCH_BYTES, ALL_BATCHES_BYTES / count);
    }
    if (count > 1)
        reader->cursor_charge = sizeof(struct cursor) + reader->batch_bytes + sizeof(struct tensor);
    return true;
}

struct file_states file_states(const struct file *file)
{
    struct file_states states = {0};
    for (size_t k = 0; file->reader && k < file->reader->cursor_count; k++) {
        const struct cursor *cursor = file->reader->cursors[k];
        const struct sequence *sequence =
            cursor ? cursor->tensor->plan.spec.generator->sequence : NULL;
        states.has_sequence |= sequence != NULL;
        if (sequence && sequence->max_states > 0)
            states.pool_fraction += 1.0 / sequence->max_states;
    }
    return states;
}

void file_reader_close(struct file *file)
{
    if (file->reader)
        close_cursors(file);
    free(file->reader);
}

/* Drops all that was computed ahead. The tensors stay open, so a sequence keeps its state. */
static bool seek(struct file *file, uint64_t offset, uint64_t length, struct error *error)
{
    if (!file->reader && !create_reader(file, error))
        return false;
    struct file_reader *reader = file->reader;
    for (size_t k = 0; k < reader->cursor_count; k++) {
        struct cursor *cursor = reader->cursors[k];
        if (cursor) {
            reader_close(&cursor->reader);
            cursor->reader.end = cursor->reader.position;
            cursor->ready.length = 0;
        }
    }
    reader->latest = NULL;
    reader->ready.length = 0;
    reader->position = offset;
    reader->end = offset + length;
    return true;
}

/* A read that continues the last one, past the range that is known, is taken for a stream. */
static bool begin_read(struct file *file, uint64_t offset, size_t length, struct error *error)
{
    assert(offset <= file->size && length <= file->size - offset);
    if (!file->reader || file->reader->position != offset)
        return seek(file, offset, length, error);
    if (offset + length > file->reader->end)
        file->reader->end = file->size;
    return true;
}

static struct segment_query query_at(const struct file *file, uint64_t offset)
{
    return (struct segment_query){
        .offset = offset,
        .end = file->reader->end,
        .scratch = file->reader->scratch,
        .samples = file->samples,
    };
}

/* How many tensors with any bytes take turns in the file. */
static size_t count_in_round(const struct file *file)
{
    size_t count = file->interleaved ? 0 : 1;
    for (size_t k = 0; k < file->interleaved; k++) {
        const struct stored_tensor tensor = file->kind->describe(file, k);
        count += bytes_from_axis(&tensor, 0) > 0;
    }
    return count;
}

/* Opens the cursors that the range will need at the same time, and computes nothing. Those are the
 * first tensor's, and those of tensors that are unfinished when the next tensor's segment begins.
 */
static bool open_cursors(struct file *file, struct error *error)
{
    struct segment last = {.kind = SEGMENT_BYTES};
    uint64_t offset = file->reader->position;
    for (size_t left = count_in_round(file), k = 1; left > 0 && offset < file->reader->end; k++) {
        if (k % SEGMENTS_PER_POLL == 0 && !job_poll(error))
            return false;
        const struct segment_query query = query_at(file, offset);
        struct segment segment = file->kind->segment_at(file, &query);
        segment_rebase(file, &segment);
        offset += coded_length(&segment);
        if (segment.kind != SEGMENT_TENSOR)
            continue;
        if (last.kind != SEGMENT_TENSOR) {
            struct cursor *first = cursor_for(file, &segment, error);
            if (!first || !start_cursor(first, &segment, error))
                return false;
            if (file->device)
                file->device = first->reader.device;
            if (left == 1)
                return true;
        } else if (last.tensor != segment.tensor) {
            left--;
            if (last.offset + last.length < last.limit && !cursor_for(file, &last, error))
                return false;
        }
        last = segment;
    }
    return true;
}

bool file_prepare(struct file *file, uint64_t offset, uint64_t length, struct error *error)
{
    if (!seek(file, offset, length, error))
        return false;
    if (length == 0 || file->kind->span_at || open_cursors(file, error))
        return true;
    close_cursors(file); /* at once, so that readers who came together are not all refused */
    return false;
}

/* Reading */

/* Makes the bytes at the position ready. At most `wanted` of them are put in `out`. */
static bool compute(struct file *file, uint8_t *out, size_t wanted, struct error *error)
{
    struct file_reader *reader = file->reader;
    if (file->kind->span_at)
        return file->kind->span_at(file, reader->position, out, wanted, &reader->ready, error);
    const struct segment_query query = query_at(file, reader->position);
    struct segment segment = file->kind->segment_at(file, &query);
    segment_rebase(file, &segment);
    if (segment.kind == SEGMENT_BYTES) {
        reader->ready = (struct span){.data = segment.bytes, .length = segment.length};
    } else if (segment.kind == SEGMENT_ZEROS) {
        reader->ready.length = min_u64(wanted, segment.length);
        reader->ready.data = memset(out, 0, reader->ready.length);
    } else if (segment.coding == CODING_NONE) {
        return next_of_tensor(file, &segment, out, wanted, &reader->ready, error);
    } else if (segment.coding == CODING_JPEG) {
        return compute_scan(file, &segment, out, wanted, error);
    } else {
        return compute_coded(file, segment, error);
    }
    return true;
}

/* Fills `out`, and sets *done to `length`. If it `may_stop`, it stops before a long span that lies
 * elsewhere, and leaves that span ready. */
static bool gather(struct file *file, uint8_t *out, size_t length, bool may_stop, size_t *done,
                   struct error *error)
{
    struct file_reader *reader = file->reader;
    size_t filled = 0;
    for (size_t k = 1; filled < length; k++) {
        uint8_t *place = out + filled;
        if ((k % SEGMENTS_PER_POLL == 0 && !job_poll(error)) ||
            (reader->ready.length == 0 && !compute(file, place, length - filled, error))) {
            reader->position = NOWHERE;
            return false;
        }
        if (may_stop && reader->ready.length >= LONG_SPAN_BYTES && reader->ready.data != place)
            break;
        const struct span span = take(&reader->ready, length - filled);
        if (span.data != place)
            memcpy(place, span.data, span.length);
        filled += span.length;
        reader->position += span.length;
    }
    *done = filled;
    return true;
}

bool file_read_at(struct file *file, uint64_t offset, size_t length, void *out, struct error *error)
{
    return begin_read(file, offset, length, error) &&
           gather(file, out, length, false, &length, error);
}

bool file_span_at(struct file *file, uint64_t offset, uint8_t *scratch, size_t capacity,
                  struct span *span, struct error *error)
{
    const struct file_reader *known = file->reader;
    const bool is_in_range = known && known->position == offset && offset < known->end;
    capacity = min_u64(capacity, (is_in_range ? known->end : file->size) - offset);
    *span = (struct span){.data = scratch};
    if (!begin_read(file, offset, capacity, error) ||
        !gather(file, scratch, capacity, true, &span->length, error))
        return false;
    if (span->length == 0 && capacity > 0) {
        *span = take(&file->reader->ready, capacity);
        file->reader->position += span->length;
    }
    return true;
}
