/* One run of `verify`. Each function prints the differences that it finds, and fails only if the
 * check could not be made. */
#pragma once

#include "client/disk/input.h"
#include "client/disk/tree.h"
#include "client/verify/findings.h"
#include "proto/spec/request.h"

struct check {
    const char *manifest_path, *like_path;
    bool is_shard;
    struct node node;
    struct tolerance tolerance;
    struct request request;
    struct engine engine; /* the caller opens it */
    struct findings findings;

    /* The open file: */
    struct input input;
    bool is_cut_short; /* it ends too soon, and that has been reported */
};

/* One tensor of a file, against check->request. */
bool check_spec(struct check *check, const char *path, struct error *error);
/* Safetensors files, as one set, against a manifest. One path may be an index, which stands for its
 * shards too. */
bool check_set(struct check *check, size_t count, char **paths, struct error *error);
/* A directory, against the folder that a manifest stands for. */
bool check_folder(struct check *check, const char *directory, struct error *error);

/* The steps that those three take. */

/* check_close is due even after a failure. */
bool check_open(struct check *check, const char *path, struct error *error);
void check_close(struct check *check);
/* For the error from reading a header. A damaged header is a finding, and then this succeeds. */
bool check_note_damage(struct check *check, const struct error *error);
/* Skips the data before an item of input.list. */
bool check_skip_to(struct check *check, const struct safetensors_item *item, struct error *error);
/* The file should have `end` bytes. */
bool check_length(struct check *check, uint64_t end, struct error *error);

/* Whether a header has the expected dtype and shape. If not, that is a finding. */
bool compare_header(struct findings *findings, const struct stored_tensor *stored,
                    const struct stored_tensor *expected);
/* Compares the input's next bytes with a tensor. `stored` is all zeros for raw bytes. */
bool compare_tensor(struct check *check, const struct stored_tensor *stored,
                    const struct plan *plan, struct error *error);

struct duplicates;
/* Compares this node's files byte for byte, and reports them in order. An unreadable file is a
 * finding, and the rest are still checked. */
bool compare_files(struct check *check, const struct tree *tree, struct duplicates *duplicates,
                   struct error *error);
