/* A request is a spec while its keys arrive, with the keys that only say how it travels.
 *
 * Nothing in proto/spec depends on the host's locale or float modes, or leaves them changed. See
 * kernels/base/default_env.h. */
#pragma once

#include "kernels/core/plan.h"
#include "proto/spec/format.h"
#include "proto/spec/keys.h"

#define MAX_NAME_BYTES 1024

/* Starts as all zeros. */
struct request {
    struct spec spec;
    enum format format;
    char name[MAX_NAME_BYTES + 1];
    key_set given;        /* the KEY_BIT of each key that was set */
    bool shape_continues; /* another `shape` may add an extent; a decoder clears it when done */
    bool randint;         /* dist=randint: uniform, and int64 by default */
    bool name_is_label;   /* `name` need not choose the stream, whatever the format */
    bool random_seed;     /* seed=random */
    struct {
        uint64_t first; /* the first 8 bytes, for a generator that takes only those */
        uint64_t seed, stream;
    } seed_bytes;
};

static inline bool request_has(const struct request *request, enum key key)
{
    return (request->given & KEY_BIT(key)) != 0;
}

/* The tensor's name in a safetensors file. */
const char *request_tensor_name(const struct request *request);

/* Checks the keys against each other, and plans the tensor. Draws the seed if it is `random`. */
bool request_plan(const struct request *request, struct plan *plan, struct error *error);
