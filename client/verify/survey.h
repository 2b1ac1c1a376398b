/* A quick first pass over a regular file, in which threads compare their own shares of it. */
#pragma once

#include "client/verify/input.h"
#include "kernels/engine/tensor.h"

/* How many of the input's next bytes are known to equal the tensor's first. It reports nothing: the
 * caller compares the rest in order, and meets any difference or error there. */
uint64_t survey_equal_start(const struct input *input, struct tensor *tensor, bool big_endian,
                            unsigned threads);
