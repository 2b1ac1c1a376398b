/* The state of one `verify`, and the steps that every kind of check takes with a file. A step
 * prints the differences that it finds, and fails only if the check could not be made. */
#pragma once

#include "client/disk/node.h"
#include "client/verify/findings.h"
#include "client/verify/input.h"
#include "kernels/engine/engine.h"
#include "proto/formats/safetensors_read.h"
#include "proto/spec/request.h"

struct check {
    struct engine_options options;
    const char *manifest_path, *like_path;
    bool is_shard;
    struct node node;
    struct tolerance tolerance;
    struct request request;
    struct engine engine;
    struct findings findings;

    /* The file that is open: */
    struct input input;
    bool is_cut_short; /* and that has been reported */
    char *header;      /* the rest is for safetensors */
    struct safetensors_list list;
    uint64_t data_start;
};

/* check_close is due even after a failure. */
bool check_open(struct check *check, const char *path, struct error *error);
void check_close(struct check *check);

/* Reads check->list. */
bool check_read_list(struct check *check, struct error *error);
/* For a header that could not be read. A damaged one is a difference, and then this succeeds. */
bool check_note_damage(struct check *check, const struct error *error);
/* Passes over the data before an item of the list. */
bool check_skip_to(struct check *check, const struct safetensors_item *item, struct error *error);
/* The file should have `end` bytes. */
bool check_length(struct check *check, uint64_t end, struct error *error);
