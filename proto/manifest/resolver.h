/* Makes a manifest from its defaults and rules, and from tensors that are added one by one, so
 * that their JSON never has to be in memory all at once. */
#pragma once

#include "proto/manifest/inheritance.h"
#include "proto/manifest/manifest.h"
#include "proto/manifest/warnings.h"
#include "proto/wire/json_parse.h"

struct resolver {
    struct json_outline outline;
    struct rules rules; /* rules.tensors says whether the text has tensors of its own */
    struct manifest manifest;
    size_t capacity;
    /* The caller sets the next two. */
    bool from_model;   /* the tensors being added are those of a real model's files */
    bool is_verifying; /* nothing is written, so a model's tensors may have any values */
    struct seed_list seeds;
    struct manifest_warnings warnings;
};

/* Borrows the text. `warnings` may be NULL. Call resolver_close even after a failure. */
bool resolver_open(struct resolver *resolver, struct text text, const struct logger *warnings,
                   struct error *error);
/* For callers that can only use a checkpoint. */
bool resolver_refuse_dataset(const struct resolver *resolver, struct error *error);
/* Visits the tensors that the text lists. Fails if the text has no `tensors`. */
bool resolver_visit_own(struct resolver *resolver, json_visitor *visit, void *context,
                        struct error *error);
/* A json_visitor, whose context is the resolver. */
bool resolver_add(void *context, const char *name, json_t *keys, struct error *error);
/* Hands over the tensors that were added since the last call. */
bool resolver_finish(struct resolver *resolver, struct manifest *manifest, struct error *error);
/* Warns of all tensors so far. Unused rules are a mistake only if no more tensors are to come. */
void resolver_warn(const struct resolver *resolver, bool has_seen_all);
void resolver_close(struct resolver *resolver);

/* All the steps, for a checkpoint that lists its tensors. On failure there is nothing to free. */
bool resolve_manifest(struct manifest *manifest, struct text text, struct error *error);
