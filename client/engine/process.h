/* The one engine of a process that uses Tensorwell as a library. It opens at its first use, with
 * the threads that TENSORWELL_THREADS names, and stays open. */
#pragma once

#include "kernels/engine/tensor.h"
#include "proto/spec/request.h"

#define HOST_MEMORY (-1)

/* Opens a tensor that can fill the memory of the GPU with this ordinal, or HOST_MEMORY. NULL is a
 * failure. For host memory, the tensor runs where the spec says, by default on the CPU. For a GPU's
 * memory it runs on that GPU, and the spec may name no other device. Close it with tensor_close. */
struct tensor *process_open_tensor(const struct plan *plan, int gpu, struct error *error);

/* The canonical URL, with the device that the spec names, if it matters. The caller frees it. */
char *process_url(const struct request *request, const struct plan *plan, struct error *error);
