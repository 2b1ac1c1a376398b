/* Seeded random specs, and fills with guard bytes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#undef fail /* cmocka's; ours makes an error */

#include "kernels/engine/reader.h"
#include "proto/spec/request.h"

#define GUARD_BYTES ((size_t)64)
#define JUNK 0xa5

uint64_t random_below(uint64_t limit);

/* Fails the test if the query is refused. */
void plan_query(struct plan *plan, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* A query, without a shape, for every generator of our own, distribution and dtype in turn, with
 * random seeds and parameters. Any shape of rank 2 or more and under 2^16 elements fits it. False
 * after the last; *turn starts at 0. */
struct query {
    char text[1024];
};
bool next_kind(unsigned *turn, struct query *query);

/* Whole queries for what needs a shape of its own. Each output is at least 3 x 9 x 5. Ends with
 * NULL. */
extern const char *const shaped_kinds[];

/* `bytes` of junk, with guards on both sides, at an odd address. */
uint8_t *guarded_alloc(size_t bytes);
/* That the GUARD_BYTES on either side of the memory are still junk. */
void assert_guards(const uint8_t *memory, size_t bytes);
/* Checks the guards, and frees it. */
void guarded_free(uint8_t *memory, size_t bytes);
void assert_same_bytes(const uint8_t *expected, const uint8_t *found, size_t bytes,
                       const char *what, const struct plan *plan);

/* Elements of a plan's output, through a tensor on that device. */
bool fill_on(struct device *device, const struct plan *plan, uint64_t first, uint64_t count,
             uint8_t *out, struct error *error);

/* Group fixtures: *state is an engine with 3 threads and the stand-in's two GPUs. */
int open_engine(void **state);
int close_engine(void **state);
