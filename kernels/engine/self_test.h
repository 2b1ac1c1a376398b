/* Before a device is used, it makes a small tensor with every draw, store and special kernel, and
 * each tensor must have its stored digest. So a fault shows even if every back end has it. */
#pragma once

#include "kernels/core/device.h"

/* A parameter of a self-test: a number, or else a word or a set of words. */
struct setting {
    bool is_given;
    enum param param;
    double value;
    bool is_word;
};

struct self_test {
    uint64_t digest;
    const struct generator *generator;
    enum dist dist;
    enum dtype_id dtype;
    bool is_strided;
    bool is_near;     /* at the start of a small tensor, not far into a vast one */
    unsigned columns; /* 0 for the usual number */
    struct setting settings[3];
};

extern const struct self_test self_tests[];
extern const size_t self_test_count;

bool self_test_plan(const struct self_test *test, struct plan *plan, struct error *error);
bool device_self_test(struct device *device, struct error *error);
