/* A generator whose values come one after another from a state, and not from a program. A tensor
 * owns one state, and calls these. */
#pragma once

#include "kernels/core/plan.h"

struct device;
struct target;

struct sequence {
    /* Loads what the generator needs, or says what is missing. Only `can_start` may be called
     * earlier. NULL if the generator needs nothing. */
    bool (*prepare)(struct error *error);
    /* Whether reading can begin at this position of the output. `key` is for the error. NULL if
     * it can begin anywhere. */
    bool (*can_start)(const struct plan *plan, uint64_t position, const char *key,
                      struct error *error);
    /* The plan and the device outlive the state. */
    void *(*open)(const struct plan *plan, struct device *device, struct error *error);
    /* Writes bytes of the output, and returns when they are there. Safe from any thread; fastest
     * when each call begins where the last one ended. */
    bool (*fill)(void *state, uint64_t offset, uint64_t length, const struct target *target,
                 struct error *error);
    void (*close)(void *state);

    /* Of the library that the bytes depend on, if the generator `depends_on_device`. */
    uint64_t (*version)(void);
    /* How many states can be at work at once, and that limit's name in /v1/info, or NULL. */
    unsigned max_states;
    const char *limit_name;
};
