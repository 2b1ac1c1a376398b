/* The folders of --manifests. The folder NAME is the manifest NAME.json, or else the recipe NAME/.
 */
#pragma once

#include "daemon/http/exchange.h"
#include "proto/folders/folder.h"

/* The folder NAME as it is on the disk now, or NULL. The exchange holds it until its reply ends, or
 * until it opens another. STATUS_NOT_FOUND if there is none, or no --manifests; a broken manifest
 * is STATUS_INVALID. */
const struct folder *catalogue_open(struct exchange *exchange, struct text name,
                                    struct error *error);
/* Dates are rounded up to a second, so this waits until a fresh one has come. A date that is
 * further ahead is from a file server's clock, and is not waited for. */
bool catalogue_await(time_t date, struct error *error);
/* As catalogue_open, for a reply whose dates tell versions apart. After an edit it waits for the
 * second to end: the next edit then gets a later date than any that a client has seen. */
const struct folder *catalogue_open_dated(struct exchange *exchange, struct text name,
                                          struct error *error);
/* As catalogue_open, with its checkpoint as the one file model.safetensors. It refuses a dataset.
 */
const struct folder *catalogue_open_single_file(struct exchange *exchange, struct text name,
                                                struct error *error);

struct catalogue {
    const char *root;
    char **names;
    size_t count;
};

/* Every NAME, in strcmp's order, each once, without resolving any. Without --manifests there are
 * none. On failure there is nothing to free. */
bool catalogue_list(const struct server *server, struct catalogue *catalogue, struct error *error);
/* The date of a listed name's manifest, or 0 if that has gone. */
time_t catalogue_changed(const struct catalogue *catalogue, const char *name);
void catalogue_free(struct catalogue *catalogue);
