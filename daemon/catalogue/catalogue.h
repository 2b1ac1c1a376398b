/* The folders that the daemon serves: those of --manifests, where the folder NAME is the manifest
 * NAME.json or else the recipe NAME/, and those of manifests that clients send.
 *
 * `root` is the path of --manifests, or NULL without it. Each function that opens a folder returns
 * NULL on failure, and sets *held for manifest_cache_release. */
#pragma once

#include "daemon/catalogue/manifest_cache.h"

#define DEFAULT_OWNER "tensorwell" /* of what lies at the top of --manifests */

enum checkpoint_form {
    AS_MANIFEST_SAYS,
    AS_SINGLE_FILE, /* model.safetensors, whatever "shard_size" says. A dataset is refused */
};

/* The folder NAME as it is on the disk now. STATUS_NOT_FOUND if there is none; a broken manifest is
 * STATUS_INVALID. */
const struct folder *catalogue_open(const char *root, struct text name, enum checkpoint_form form,
                                    struct cache_entry **held, struct error *error);
/* The folder that the Hub calls OWNER/NAME, or NAME if owner.data is NULL, as its manifest says.
 * OWNER is a subfolder, but DEFAULT_OWNER first stands for the top level. A recipe is no owner, so
 * its own JSON files and subfolders are never taken for manifests. */
const struct folder *catalogue_open_repo(const char *root, struct text owner, struct text name,
                                         struct cache_entry **held, struct error *error);
/* The checkpoint of such a folder, without a recipe's static files. `id` is OWNER/NAME or NAME. A
 * dataset is refused. */
const struct folder *catalogue_open_checkpoint(const char *root, struct text id,
                                               struct cache_entry **held, struct error *error);
/* As catalogue_open, for a reply whose dates tell versions apart. After an edit it waits for the
 * second to end: the next edit then gets a later date than any that a client has seen. */
const struct folder *catalogue_open_dated(const char *root, struct text name,
                                          struct cache_entry **held, struct error *error);
/* The checkpoint of a manifest's text, as a single file. */
const struct folder *catalogue_open_text(struct text manifest, struct cache_entry **held,
                                         struct error *error);

/* Dates are rounded up to a second, so a fresh date is in the future. This waits until it has come.
 * A date that is further ahead is from a file server's clock, and is not waited for. */
bool catalogue_await(time_t date, struct error *error);

struct catalogue {
    const char *root;
    char **names;
    size_t count;
};

/* Every NAME once, in strcmp's order, without resolving any manifest. On failure there is nothing
 * to free. */
bool catalogue_list(const char *root, struct catalogue *catalogue, struct error *error);
/* The date of a listed name's manifest, or 0 if the manifest has gone. */
time_t catalogue_changed(const struct catalogue *catalogue, const char *name);
void catalogue_free(struct catalogue *catalogue);
