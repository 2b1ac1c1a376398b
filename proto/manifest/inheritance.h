/* Refuses a tensor whose inherited keys give other values than its manifest seems to ask for. Each
 * error says how to ask for those very values. */
#pragma once

#include "proto/manifest/rules.h"

/* Setting `dist` or `quant` discards inherited parameters. Refuses a discarded parameter that would
 * have suited the tensor, and changed its values. */
bool check_discarded_keys(const struct rules *rules, const struct key_sources *sources,
                          const struct request *request, const struct plan *plan,
                          struct error *error);

/* These two are for a real model's tensor that has only the defaults, which are meant for weights.
 * The first refuses integers and bools. The second refuses a narrow dtype in which the values
 * collapse or saturate. */
bool check_unruled_integers(const char *name, const struct request *request, struct error *error);
bool check_unruled_values(const char *name, const struct request *request, const struct plan *plan,
                          struct error *error);

/* The seeds of the tensors whose generators have no stream. Starts as all zeros. */
struct seed_list {
    struct seed_use *uses;
    size_t count, capacity;
    bool has_inherited;
};

/* Ignores a tensor whose generator has streams. Borrows the name. */
bool seed_list_add(struct seed_list *list, const char *name, const struct key_sources *sources,
                   const struct request *request, const struct plan *plan, struct error *error);
/* Refuses two tensors that would draw the same numbers, unless both state their seed or they have
 * one `source`. */
bool seed_list_check(struct seed_list *list, struct error *error);
void seed_list_free(struct seed_list *list);
