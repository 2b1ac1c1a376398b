#include "client/verify/check.h"

#include <inttypes.h>

bool check_open(struct check *check, const char *path, struct error *error)
{
    const bool ok = input_open(&check->input, path, FROM_STORAGE, error);
    check->is_cut_short = false;
    check->findings.file = check->input.name;
    return ok;
}

void check_close(struct check *check)
{
    input_close(&check->input);
    check->findings.file = NULL;
}

bool check_note_damage(struct check *check, const struct error *error)
{
    if (error->status == STATUS_INVALID)
        mismatch(&check->findings, "header", NULL, "%s", error->detail);
    return error->status == STATUS_INVALID;
}

bool check_skip_to(struct check *check, const struct safetensors_item *item, struct error *error)
{
    return input_skip(&check->input,
                      check->input.header.length + item->begin - check->input.position, error);
}

bool check_length(struct check *check, uint64_t end, struct error *error)
{
    const struct input *input = &check->input;
    if (check->is_cut_short)
        return true;
    /* Read at most 1 GiB past the end, since the input may be endless. */
    const uint64_t limit = end + ((uint64_t)1 << 30);
    if (!input_skip(&check->input, limit - input->position, error))
        return false;
    if (input->position != end)
        mismatch(&check->findings, "length", NULL,
                 "%s is too %s: it has %s%" PRIu64 " bytes, not %" PRIu64, input->name,
                 input->position < end ? "short" : "long",
                 input->position == limit ? "at least " : "", input->position, end);
    return true;
}
