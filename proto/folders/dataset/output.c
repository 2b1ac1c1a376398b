/* Each field has a cursor that goes through its tensor once, in order, however the format cuts it
 * up. Long runs of a field are passed on where they are made. Short ones are made many at a time,
 * and gathered with the format's own bytes into the caller's scratch memory. */
#include "proto/folders/dataset/output.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"
#include "kernels/core/generator.h"
#include "proto/formats/tensor_file.h"

#define LONG_RUN_BYTES ((size_t)32 << 10)
#define MAX_GATHERED_BYTES ((size_t)1 << 20)
#define MAX_BATCH_BYTES ((size_t)64 << 10)
#define ALL_BATCHES_BYTES ((size_t)16 << 20) /* of one output, however many fields it has */
#define UNCODED_BYTES (PIECE_ROOM_BYTES / 2) /* so that they fit the room when widened */
#define PIECES_PER_LOOK 64                   /* between two calls of job_poll */

struct cursor {
    size_t field;
    struct tensor *tensor;
    struct reader reader;
    struct span ready; /* made and not yet taken: in `batch`, or in one of the reader's slabs */
    uint8_t batch[];
};

struct dataset_output {
    struct file output;
    struct dataset_file file;
    struct engine *engine;
    size_t batch_bytes, pieces;
    struct cursor **cursors; /* for each field, NULL unless it is being read */
    struct cursor *latest;
    struct span ready; /* the file's next bytes, if they are made already */
    struct rooms {
        uint8_t piece[PIECE_ROOM_BYTES], uncoded[UNCODED_BYTES];
    } * rooms;
};

static struct tensor *open_field(const struct field *field, struct engine *engine,
                                 struct error *error)
{
    struct tensor *tensor = tensor_open(engine, &field->plan, FOR_STREAMING, error);
    if (!tensor)
        error_add_field(error, field);
    return tensor;
}

/* Cursors */

static size_t cursor_bytes(const struct dataset_output *own)
{
    return sizeof(struct cursor) + own->batch_bytes + sizeof(struct tensor);
}

static void close_cursor(struct dataset_output *own, size_t field)
{
    struct cursor *cursor = own->cursors[field];
    if (!cursor)
        return;
    reader_close(&cursor->reader);
    tensor_close(cursor->tensor);
    free(cursor);
    job_refund(cursor_bytes(own));
    own->cursors[field] = NULL;
}

static bool open_cursor(struct dataset_output *own, size_t field, struct error *error)
{
    if (!job_charge(cursor_bytes(own), error))
        return false;
    struct cursor *cursor = malloc(sizeof *cursor + own->batch_bytes);
    if (!cursor) {
        job_refund(cursor_bytes(own));
        return fail_memory(error);
    }
    *cursor = (struct cursor){
        .field = field,
        .tensor = open_field(own->file.dataset->fields[field], own->engine, error),
    };
    own->cursors[field] = cursor;
    if (cursor->tensor)
        return true;
    close_cursor(own, field);
    return false;
}

static bool is_spent(const struct cursor *cursor)
{
    return cursor->ready.length == 0 && cursor->reader.position == cursor->reader.end;
}

/* Where the file's part of a field's tensor ends. */
static uint64_t field_end(const struct dataset_file *file, size_t field)
{
    return (file->first_sample + file->samples) * file->dataset->fields[field]->sample_bytes;
}

/* A cursor that has given its last span still holds that span's slab. This lets go of it, and of
 * the whole cursor if the file has no more of its field. */
static void release_latest(struct dataset_output *own)
{
    struct cursor *cursor = own->latest;
    own->latest = NULL;
    if (!cursor || !is_spent(cursor))
        return;
    reader_close(&cursor->reader);
    if (cursor->reader.end == field_end(&own->file, cursor->field))
        close_cursor(own, cursor->field);
}

static void close_cursors(struct dataset_output *own)
{
    for (size_t k = 0; own->cursors && k < own->file.dataset->field_count; k++)
        close_cursor(own, k);
}

static struct span take(struct span *from, size_t wanted)
{
    const struct span taken = {.data = from->data, .length = min_u64(wanted, from->length)};
    from->data += taken.length;
    from->length -= taken.length;
    return taken;
}

/* The first bytes of a field's piece, as reader_next gives them. */
static bool next_of_field(struct dataset_output *own, const struct piece *piece, uint8_t *scratch,
                          size_t wanted, struct span *span, struct error *error)
{
    release_latest(own);
    if (!own->cursors[piece->field] && !open_cursor(own, piece->field, error))
        return false;
    struct cursor *cursor = own->cursors[piece->field];
    struct reader *reader = &cursor->reader;
    own->latest = cursor;
    if (is_spent(cursor))
        reader_continue(reader, cursor->tensor, piece->offset, piece->stop - piece->offset, 0);
    assert(reader->position - cursor->ready.length == piece->offset);

    wanted = min_u64(wanted, piece->length);
    if (cursor->ready.length == 0) {
        const bool is_last = piece->offset + piece->length >= reader->end;
        if (is_last || piece->length >= own->batch_bytes / 4)
            return reader_next(reader, scratch, wanted, span, error);
        if (!reader_next(reader, cursor->batch, own->batch_bytes, &cursor->ready, error))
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

/* `from` has room up to the next multiple of 8. */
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

/* Makes the start of a coded piece ready. */
static bool make_coded(struct dataset_output *own, struct piece piece, struct error *error)
{
    struct rooms *rooms = own->rooms;
    const size_t length = min_u64(piece.length, UNCODED_BYTES);
    for (size_t done = 0; done < length;) {
        struct span span;
        if (!next_of_field(own, &piece, rooms->uncoded + done, length - done, &span, error))
            return false;
        if (span.data != rooms->uncoded + done)
            memcpy(rooms->uncoded + done, span.data, span.length);
        done += span.length;
        piece.offset += span.length;
        piece.length -= span.length;
    }
    const bool is_signed = own->file.dataset->fields[piece.field]->plan.dtype->kind == KIND_SIGNED;
    const size_t coded = piece.coding == CODING_PACKED
                             ? pack(rooms->uncoded, length, rooms->piece)
                             : widen(rooms->uncoded, length, is_signed, rooms->piece);
    own->ready = (struct span){rooms->piece + piece.skipped, coded - piece.skipped};
    return true;
}

/* The output */

static bool start_reading(struct dataset_output *own, struct error *error)
{
    if (!own->cursors)
        own->cursors = (struct cursor **)calloc(own->file.dataset->field_count, sizeof(void *));
    if (own->cursors)
        own->rooms = malloc(sizeof *own->rooms);
    return own->rooms || fail_memory(error);
}

/* How many bytes of the file a piece makes. */
static uint64_t coded_length(const struct piece *piece)
{
    if (piece->coding == CODING_PACKED)
        return (piece->length + 7) / 8;
    if (piece->coding == CODING_WIDENED)
        return 2 * piece->length - piece->skipped;
    return piece->length;
}

/* Goes once round the fields of the selected range, making nothing, and opens each cursor that
 * the reading would leave open while it turns to another field. */
static bool open_lasting_cursors(struct dataset_output *own, struct error *error)
{
    const struct dataset_file *file = &own->file;
    size_t fields_left = 0;
    for (size_t k = 0; k < file->dataset->field_count; k++)
        fields_left += file->dataset->fields[k]->sample_bytes > 0;
    if (fields_left < 2)
        return true;
    struct file_range range = {.position = own->output.position, .end = own->output.end};
    struct piece last = {.length = 0};
    while (fields_left > 0 && range.position < range.end) {
        if (++own->pieces % PIECES_PER_LOOK == 0 && !job_poll(error))
            return false;
        const struct piece piece = file->dataset->format->piece(file, range, own->rooms->piece);
        range.position += coded_length(&piece);
        if (piece.bytes)
            continue;
        if (last.length > 0 && last.field != piece.field) {
            fields_left--;
            const bool lasts = last.offset + last.length < field_end(file, last.field);
            if (lasts && !own->cursors[last.field] && !open_cursor(own, last.field, error))
                return false;
        }
        last = piece;
    }
    return true;
}

/* A file with many fields takes much memory to read, and a refusal must come before its first byte.
 * The cursors close at once after one, so that readers who came together do not all fail. */
static bool dataset_can_start(struct file *output, struct error *error)
{
    struct dataset_output *own = (struct dataset_output *)output;
    if (!own->file.dataset->format->interleaves_fields || output->position == output->end)
        return true;
    if (!own->rooms && !start_reading(own, error))
        return false;
    if (open_lasting_cursors(own, error))
        return true;
    close_cursors(own);
    return false;
}

/* The next bytes of whatever lies at `position`. */
static bool next_span(struct dataset_output *own, uint64_t position, uint8_t *scratch,
                      size_t wanted, struct span *span, struct error *error)
{
    if (++own->pieces % PIECES_PER_LOOK == 0 && !job_poll(error))
        return false;
    if (own->ready.length == 0) {
        const struct file_range range = {.position = position, .end = own->output.end};
        const struct piece piece =
            own->file.dataset->format->piece(&own->file, range, own->rooms->piece);
        if (piece.bytes)
            own->ready = (struct span){.data = piece.bytes, .length = piece.length};
        else if (piece.coding == CODING_AS_IS)
            return next_of_field(own, &piece, scratch, wanted, span, error);
        else if (!make_coded(own, piece, error))
            return false;
    }
    *span = take(&own->ready, wanted);
    return true;
}

static bool dataset_next(struct file *output, uint8_t *scratch, size_t wanted, struct span *span,
                         struct error *error)
{
    struct dataset_output *own = (struct dataset_output *)output;
    if (!own->rooms && !start_reading(own, error))
        return false;
    size_t gathered = 0;
    while (gathered < min_u64(wanted, MAX_GATHERED_BYTES)) {
        uint8_t *place = scratch + gathered;
        if (!next_span(own, output->position + gathered, place, wanted - gathered, span, error))
            return false;
        if (span->length >= LONG_RUN_BYTES && gathered == 0)
            return true;
        if (span->data != place)
            memcpy(place, span->data, span->length);
        gathered += span->length;
    }
    *span = (struct span){.data = scratch, .length = gathered};
    return true;
}

static void dataset_output_destroy(struct file *output)
{
    struct dataset_output *own = (struct dataset_output *)output;
    close_cursors(own);
    free((void *)own->cursors);
    free(own->rooms);
    free(own);
}

static const struct file_kind dataset_output_kind = {
    .next = dataset_next,
    .can_start = dataset_can_start,
    .destroy = dataset_output_destroy,
};

static bool add_device(const struct field *field, struct engine *engine, struct hash128 *identity,
                       struct error *error)
{
    if (!field->needs_device)
        return true;
    struct tensor *tensor = job_poll(error) ? open_field(field, engine, error) : NULL;
    if (!tensor)
        return false;
    if (field->plan.spec.generator->depends_on_device)
        identity_mix(identity, tensor_identity("", tensor));
    tensor_close(tensor);
    return true;
}

/* A field's own file keeps its identity when another field is edited. */
static bool identify(const struct dataset_file *file, struct engine *engine,
                     struct hash128 *identity, struct error *error)
{
    const struct dataset *dataset = file->dataset;
    const bool is_of_one = dataset->format->has_file_per_field;
    const uint64_t samples[] = {file->first_sample, file->samples};
    *identity = is_of_one ? dataset->fields[file->field]->identity : dataset->folder.identity;
    identity_mix(identity, xxh3_128(dataset->format->name, strlen(dataset->format->name)));
    identity_mix(identity, xxh3_128(samples, sizeof samples));
    if (is_of_one)
        return add_device(dataset->fields[file->field], engine, identity, error);
    for (size_t k = 0; dataset->needs_device && k < dataset->field_count; k++)
        if (!add_device(dataset->fields[k], engine, identity, error))
            return false;
    return true;
}

struct file *dataset_output(const struct dataset_file *file, struct engine *engine,
                            struct error *error)
{
    const struct dataset *dataset = file->dataset;
    struct file output = output_of(&dataset_output_kind, dataset->format->size(file));
    output.media_type = dataset->format->media_type;
    output.seekable = true;
    if (!identify(file, engine, &output.identity, error))
        return NULL;
    struct dataset_output *own = malloc(sizeof *own);
    if (!own) {
        fail_memory(error);
        return NULL;
    }
    *own = (struct dataset_output){
        .output = output,
        .file = *file,
        .engine = engine,
        .batch_bytes = min_u64(MAX_BATCH_BYTES, ALL_BATCHES_BYTES / dataset->field_count),
    };
    return &own->output;
}
