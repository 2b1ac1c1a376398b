/* Checks the tensors of the open safetensors file against a manifest. */
#pragma once

#include "client/cli/loader.h"
#include "client/verify/check.h"

/* What --manifest and --like say that the files hold. Starts as all zeros. */
struct expectation {
    struct loader loader;
    bool is_shard;
    bool follows_files;       /* it lists no tensors, so it applies to those of each file */
    struct manifest manifest; /* in the order of the names */
    bool has_engine;
};

/* expectation_free is due even after a failure. */
bool expectation_load(struct expectation *expectation, const struct check *check,
                      struct error *error);
void expectation_free(struct expectation *expectation);

/* Goes through check->list. Tensors that the file lacks are the caller's concern. */
bool check_manifest(struct check *check, struct expectation *expectation, struct error *error);
