/* Runs a thread block's threads one after another, backwards, since no order is promised. One that
 * comes to a barrier is set aside, with its stack, until all the others have come there too. */
#undef _FORTIFY_SOURCE /* its longjmp refuses to go to another stack */
#include <err.h>
#include <setjmp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "threads.h"

#define STACK_BYTES ((size_t)1 << 20)

/* Each getcontext or setcontext is a system call, which costs more than most threads do. So a fiber
 * is made once, and resumed by _longjmp. The sanitizers cannot follow such a jump. */
#ifndef __has_feature
#define __has_feature(name) 0 /* NOLINT(bugprone-reserved-identifier) */
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) ||                               \
    __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define JUMPS false
#else
#define JUMPS true
#endif

struct context {
    ucontext_t full;
    jmp_buf jump;
    bool can_jump;
};

dim3 gridDim, blockDim, blockIdx, threadIdx;

/* A fiber runs threads until one of them waits. The stand-in's lock guards all of this. */
static struct fiber {
    struct context context;
    void *stack;
    unsigned thread;
} fibers[MAX_TEAM_THREADS], *running;
static struct context scheduler;
static unsigned unstarted, waiting, finished;
static cuda_kernel kernel;
static const struct launch *launch;

/* Not swapcontext, about which AddressSanitizer would print a warning. */
static void switch_context(struct context *from, struct context *to)
{
    volatile bool is_back = false;
    from->can_jump = JUMPS;
    if (JUMPS)
        (void)_setjmp(from->jump);
    else
        getcontext(&from->full);
    if (is_back)
        return;
    is_back = true;
    if (to->can_jump)
        _longjmp(to->jump, 1);
    setcontext(&to->full);
}

void __syncthreads(void) /* NOLINT(bugprone-reserved-identifier) */
{
    waiting++;
    switch_context(&running->context, &scheduler);
}

static void run_threads(void)
{
    do {
        while (unstarted > 0) {
            threadIdx.x = running->thread = --unstarted;
            kernel(*launch);
            finished++;
        }
        if (JUMPS)
            switch_context(&running->context, &scheduler);
    } while (JUMPS);
}

static void start(struct fiber *fiber)
{
    if (fiber->context.can_jump)
        return;
    if (!fiber->stack)
        fiber->stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (fiber->stack == MAP_FAILED)
        err(EXIT_FAILURE, "stand-in CUDA");
    getcontext(&fiber->context.full);
    fiber->context.full.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = STACK_BYTES};
    fiber->context.full.uc_link = &scheduler.full;
    makecontext(&fiber->context.full, run_threads, 0);
}

static void resume(struct fiber *fiber)
{
    running = fiber;
    threadIdx.x = fiber->thread;
    switch_context(&scheduler, &fiber->context);
}

/* The order turns round at each barrier, and differs between odd and even blocks. Each stretch of a
 * kernel thus runs in both orders, and a missing barrier shows whoever should have waited. */
static void run_block(void)
{
    unstarted = blockDim.x;
    waiting = finished = 0;
    for (struct fiber *fiber = fibers; unstarted > 0; fiber++) {
        start(fiber);
        resume(fiber);
    }
    for (bool forwards = blockIdx.x % 2 == 0; waiting > 0; forwards = !forwards) {
        if (finished > 0) {
            warnx("stand-in CUDA: every thread of a block must come to a barrier");
            abort();
        }
        waiting = 0;
        for (unsigned k = 0; k < blockDim.x; k++)
            resume(&fibers[forwards ? blockDim.x - 1 - k : k]);
    }
}

void run_grid(cuda_kernel function, const struct launch *argument, dim3 blocks, dim3 threads)
{
    kernel = function;
    launch = argument;
    gridDim = blocks;
    blockDim = threads;
    for (blockIdx.x = gridDim.x; blockIdx.x-- > 0;)
        run_block();
}
