/* What in a manifest is legal but probably a mistake, in a few lines whatever its size. */
#pragma once

#include "kernels/base/log.h"
#include "proto/manifest/rules.h"
#include "proto/spec/warnings.h"

#define MAX_LISTED_WARNINGS 5

/* One message, with the count of the tensors that it applies to. */
struct tensor_warning {
    char message[MAX_SPEC_WARNING_BYTES];
    char first_name[200];
    size_t count;
};

/* Set the logger, and zero the rest. With a NULL logger, nothing is checked. */
struct manifest_warnings {
    const struct logger *logger;
    struct tensor_warning listed[MAX_LISTED_WARNINGS];
    size_t unlisted;
};

void manifest_warnings_note(struct manifest_warnings *warnings, const struct request *request,
                            const struct plan *plan);
/* Logs the warnings. Unless `rules` is NULL, also warns of unused rules. */
void manifest_warnings_give(const struct manifest_warnings *warnings, const struct rules *rules);
