/* Compares the next bytes of a check's input with a tensor. Workers first find how much of a large
 * tensor is equal. The main thread reads the rest in order, and measures the damage. */
#include <inttypes.h>
#include <stdalign.h>
#include <string.h>

#include "client/disk/workers.h"
#include "client/verify/check.h"
#include "proto/formats/element.h"

#define STEP_BYTES ((size_t)96 << 10) /* both copies stay in the CPU's cache */
#define MIN_THREAD_BYTES ((uint64_t)8 << 20)

static alignas(64) uint8_t scratch[STEP_BYTES], found[STEP_BYTES];

struct tensor_check {
    struct tensor *tensor;
    struct input *input;
    bool big_endian;
    uint64_t equal_bytes; /* at the start. These are only compared, and the rest is measured */
    struct damage damage;
};

/* Ends the file before the first chunk that is not equal. */
static bool compare_chunk(void *context, struct worker_file *file, const struct chunk *chunk,
                          struct error *error)
{
    const struct tensor_check *state = context;
    const struct input *input = state->input;
    (void)error;
    if (state->big_endian)
        elements_swap(state->tensor->plan.dtype, chunk->data, chunk->length);
    if (disk_file_compare(&input->file, input->start + input->position + chunk->offset,
                          (struct span){chunk->data, chunk->length}, chunk->scratch) == BYTES_EQUAL)
        return true;
    uint64_t length = file->length;
    while (chunk->offset < length &&
           !atomic_compare_exchange_weak(&file->length, &length, chunk->offset)) {
        /* another thread lowered it meanwhile */
    }
    return true;
}

static bool note_equal_bytes(void *context, struct worker_file *file, struct error *error)
{
    (void)error;
    ((struct tensor_check *)context)->equal_bytes = file->is_cut_short ? 0 : file->length;
    return true;
}

/* Sets state->equal_bytes. compare_rest meets any error again, and reports it. */
static void find_equal_start(struct tensor_check *state, struct engine *engine)
{
    const struct tensor *tensor = state->tensor;
    const uint64_t bytes = tensor->plan.bytes;
    if (bytes <= MIN_THREAD_BYTES || tensor->device->kind == DEVICE_CUDA ||
        !tensor_has_random_access(tensor) || !state->input->is_seekable)
        return;
    struct single_folder single = single_folder("", bytes, &tensor->plan);
    single.folder.max_readers = (unsigned)min_u64(engine->threads, bytes / MIN_THREAD_BYTES + 1);
    const struct worker_task task = {
        .context = state, .take = compare_chunk, .report = note_equal_bytes};
    struct error ignored;
    workers_run(&task, &single.folder, &(struct file_range){.end = 1}, engine, &ignored);
}

static bool compare_rest(struct tensor_check *state, struct reader *reader, struct error *error)
{
    struct damage *damage = &state->damage;
    const struct dtype *dtype = damage->plan->dtype;
    bool is_equal = true;
    while (damage->elements < damage->plan->count) {
        struct span expected;
        size_t got = 0;
        if (!reader_next(reader, scratch, sizeof scratch, &expected, error) ||
            !input_read(state->input, found, expected.length, &got, error))
            return false;
        if (state->big_endian)
            elements_swap(dtype, found, got);
        is_equal = is_equal && memcmp(expected.data, found, got) == 0;
        if (is_equal)
            state->equal_bytes += got;
        else
            damage_measure(damage, expected.data, found, got / dtype->size);
        damage->elements += got / dtype->size;
        if (got < expected.length)
            break;
    }
    return true;
}

/* The equal start is generated again for this count, so that an equal file does not pay for it. */
static bool count_non_finite_start(struct tensor_check *state, struct error *error)
{
    struct damage *damage = &state->damage;
    const struct dtype *dtype = damage->plan->dtype;
    if (damage->differing + damage->tolerated == 0 || dtype_is_integer(dtype))
        return true;
    struct reader reader;
    struct span expected;
    uint64_t count = 0;
    bool ok = true;
    reader_open(&reader, state->tensor, 0, state->equal_bytes);
    while (ok && reader.position < reader.end) {
        ok = reader_next(&reader, scratch, sizeof scratch, &expected, error);
        if (ok)
            count += count_non_finite(dtype, expected.data, expected.length / dtype->size);
    }
    reader_close(&reader);
    damage->non_finite_expected += count;
    damage->non_finite_found += count;
    return ok;
}

static bool compare_all(struct tensor_check *state, struct engine *engine, struct error *error)
{
    const struct plan *plan = state->damage.plan;
    find_equal_start(state, engine);
    const uint64_t equal = state->equal_bytes;
    struct reader reader;
    state->damage.elements = equal / plan->dtype->size;
    reader_open(&reader, state->tensor, equal, plan->bytes - equal);
    const bool ok = input_skip(state->input, equal, error) && compare_rest(state, &reader, error);
    reader_close(&reader);
    extents_finish(&state->damage.extents);
    return ok && count_non_finite_start(state, error);
}

bool compare_tensor(struct check *check, const struct stored_tensor *stored,
                    const struct plan *plan, struct error *error)
{
    struct input *input = &check->input;
    struct tensor_check state = {
        .tensor = tensor_open(&check->engine, plan, FOR_STREAMING, error),
        .input = input,
        .big_endian = stored->big_endian,
        .damage = {.plan = plan,
                   .tolerance = check->tolerance,
                   .offset = input->position,
                   .extents.plan = plan},
    };
    const struct damage *damage = &state.damage;
    if (!state.tensor)
        return false;
    const bool ok = compare_all(&state, &check->engine, error);
    tensor_close(state.tensor);
    if (!ok)
        return false;
    if (damage->elements < plan->count) {
        mismatch(&check->findings, "length", stored->name,
                 "%s is too short: it ends after %" PRIu64 " bytes, at element %" PRIu64
                 " of %" PRIu64 "; %" PRIu64 " bytes are missing",
                 input->name, input->position, damage->elements, plan->count,
                 damage->offset + plan->bytes - input->position);
        check->is_cut_short = true;
    }
    findings_add(&check->findings, stored->name, damage);
    return true;
}

static bool has_type(const struct stored_tensor *stored, const struct dtype *dtype)
{
    if (stored->dtype == dtype)
        return true;
    /* npy has no names for these. It stores a pair as uint8, and a float8 as one opaque byte. */
    if (dtype->is_pair)
        return !stored->name && stored->dtype == &dtypes[DTYPE_UINT8];
    return strcmp(dtype->npy, "|V1") == 0 && strcmp(stored->type, "|V1") == 0;
}

bool compare_header(struct findings *findings, const struct stored_tensor *stored,
                    const struct stored_tensor *expected)
{
    if (has_type(stored, expected->dtype) && stored->rank == expected->rank &&
        memcmp(stored->shape, expected->shape, (size_t)expected->rank * sizeof *expected->shape) ==
            0)
        return true;
    const bool shows_all = stored->rank <= MAX_RANK;
    mismatch(findings, "type", stored->name, "expected %s [%s], found %s [%s%s]",
             expected->dtype->name, shape_text(expected->shape, expected->rank, ", ").text,
             stored->dtype ? stored->dtype->name : stored->type,
             shape_text(stored->shape, shows_all ? stored->rank : MAX_RANK, ", ").text,
             shows_all ? "" : ", ...");
    return false;
}
