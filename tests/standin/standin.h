/* A stand-in for the CUDA runtime, with two GPUs. It runs the real kernel bodies on the host, one
 * thread after another, and only when something waits for their stream. Device memory starts as
 * junk, and is a memfd so that another process can map it. Misuse aborts, and so does anything
 * still allocated at exit. It checks indexing, ordering and clean-up; it says nothing about a GPU.
 *
 * As in CUDA, choosing a GPU makes a context there, and nothing works in a child that was forked
 * after the first call. A thread must choose before it works, since CUDA would choose GPU 0.
 *
 * In a program, STANDIN_FAULT_FILE may name a file. Whenever that exists, the next call takes
 * "N CODE" from it, as for standin_fail, or "N CODE always", as for standin_keep_failing, and
 * removes it. STANDIN_CORRUPT=D flips a bit in whatever is copied from GPU D, and
 * STANDIN_EXCLUSIVE=D puts GPU D in the compute mode that admits one process.
 * STANDIN_DRIVER_VERSION is what cudaDriverGetVersion gives: 12040 for CUDA 12.4, 0 for no driver.
 * STANDIN_NO_JUNK=1 leaves new memory untouched, for a test that opens GPUs thousands of times.
 * STANDIN_STAYS_OPEN=1 is for a process whose engine is never closed: it may exit with memory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cuda_runtime_api.h"

#define STANDIN_GPUS 2
#define STANDIN_MEMORY ((size_t)1 << 30)               /* each */
#define STANDIN_UUID(device) ((char)(0xa0 + (device))) /* every byte of it */

/* The Nth call from now fails; 0 is never. After a sticky error, so does every later one.
 * Calls that free something free it all the same. */
void standin_fail(unsigned n, cudaError_t code);
/* The same, and every later call fails whatever the code. */
void standin_keep_failing(unsigned n, cudaError_t code);
/* Whether that failure is still to come. */
bool standin_will_fail(void);
uint64_t standin_launches(void);
bool standin_has_context(int device);
/* The GPU whose context is the calling thread's, or -1. */
int standin_current(void);
/* How many calls so far could have made their thread wait for a GPU. */
uint64_t standin_waits(void);
/* Runs what is queued on a stream of the current GPU, as a GPU would by itself. */
void standin_run(cudaStream_t stream);
/* Says that a graph is being captured from this stream, or with NULL from none. Meanwhile no thread
 * may wait for that stream, and only one in the relaxed mode may wait or allocate at all. */
void standin_capture(cudaStream_t stream);
/* Whether the calling thread is in that mode. */
bool standin_is_relaxed(void);
/* Bytes that are allocated on a GPU. */
size_t standin_used(int device);
/* Allocations, streams and events that exist. */
unsigned standin_resources(void);

/* What a cudaIpcMemHandle_t holds. */
struct standin_handle {
    int pid, fd, device;
    size_t size;
};
