#include "client/verify/compare.h"

#include <inttypes.h>
#include <stdalign.h>
#include <string.h>

#include "client/verify/survey.h"
#include "kernels/engine/reader.h"
#include "proto/formats/element.h"

#define PIECE_BYTES ((size_t)96 << 10) /* both copies stay in the cache */

static alignas(64) uint8_t scratch[PIECE_BYTES], found[PIECE_BYTES];

struct comparison {
    struct tensor *tensor;
    bool big_endian;
    uint64_t equal_bytes; /* at the start. They are only compared; the rest is measured */
    struct damage damage;
};

static bool compare_pieces(struct comparison *comparison, struct input *input,
                           struct reader *reader, struct error *error)
{
    struct damage *damage = &comparison->damage;
    const struct dtype *dtype = damage->plan->dtype;
    bool is_equal = true;
    while (damage->elements < damage->plan->count) {
        struct span expected;
        size_t got = 0;
        if (!reader_next(reader, scratch, sizeof scratch, &expected, error) ||
            !input_read(input, found, expected.length, &got, error))
            return false;
        if (comparison->big_endian)
            elements_swap(dtype, found, got);
        is_equal = is_equal && memcmp(expected.data, found, got) == 0;
        if (is_equal)
            comparison->equal_bytes += got;
        else
            damage_measure(damage, expected.data, found, got / dtype->size);
        damage->elements += got / dtype->size;
        if (got < expected.length)
            break;
    }
    return true;
}

/* The equal start is made again to count these, so that an equal file does not pay for it. */
static bool count_non_finite_start(struct comparison *comparison, struct error *error)
{
    struct damage *damage = &comparison->damage;
    const struct dtype *dtype = damage->plan->dtype;
    if (damage->differing + damage->tolerated == 0 || dtype_is_integer(dtype))
        return true;
    struct reader reader;
    struct span piece;
    uint64_t count = 0;
    bool ok = true;
    reader_open(&reader, comparison->tensor, 0, comparison->equal_bytes);
    while (ok && reader.position < reader.end) {
        ok = reader_next(&reader, scratch, sizeof scratch, &piece, error);
        if (ok)
            count += count_non_finite(dtype, piece.data, piece.length / dtype->size);
    }
    reader_close(&reader);
    damage->non_finite_expected += count;
    damage->non_finite_found += count;
    return ok;
}

static bool compare_all(struct comparison *comparison, struct check *check, struct error *error)
{
    const struct plan *plan = comparison->damage.plan;
    const uint64_t equal = survey_equal_start(&check->input, comparison->tensor,
                                              comparison->big_endian, check->engine.threads);
    struct reader reader;
    comparison->equal_bytes = equal;
    comparison->damage.elements = equal / plan->dtype->size;
    reader_open(&reader, comparison->tensor, equal, plan->bytes - equal);
    const bool ok = input_skip(&check->input, equal, error) &&
                    compare_pieces(comparison, &check->input, &reader, error);
    reader_close(&reader);
    extents_finish(&comparison->damage.extents);
    return ok && count_non_finite_start(comparison, error);
}

bool compare_tensor(struct check *check, const struct stored_tensor *stored,
                    const struct plan *plan, struct error *error)
{
    const struct input *input = &check->input;
    struct comparison comparison = {
        .tensor = tensor_open(&check->engine, plan, FOR_STREAMING, error),
        .big_endian = stored->big_endian,
        .damage = {.plan = plan,
                   .tolerance = check->tolerance,
                   .offset = input->position,
                   .extents.plan = plan},
    };
    const struct damage *damage = &comparison.damage;
    if (!comparison.tensor)
        return false;
    const bool ok = compare_all(&comparison, check, error);
    tensor_close(comparison.tensor);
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
