/* A device runs plans' programs. This is the engine's side of a back end: everything else gets its
 * bytes through a tensor (tensor.h). Every function here is safe to call from any thread, and
 * leaves that thread's CUDA context as it was. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "kernels/base/job.h"
#include "kernels/base/log.h"
#include "kernels/core/layout.h"
#include "kernels/core/mismatches.h"
#include "kernels/core/plan.h"

#define MAX_GPUS 32

/* Where bytes go. Any address will do. */
struct target {
    enum {
        TARGET_HOST,
        TARGET_DEVICE,       /* the GPU's own memory; the fill returns when the bytes are there */
        TARGET_DEVICE_STREAM /* the same, but the fill may return once it is queued on `stream` */
    } kind;
    uint8_t *memory;
    void *stream; /* the caller's cudaStream_t */
};

#define MAX_SLAB_RUNS 256

/* Some elements of a slab, counted from its first. */
struct slab_run {
    uint32_t start, end;
};

/* A staging buffer of the device's `slab_bytes`, for filling in the background. */
struct slab {
    const struct plan *plan;
    uint64_t first, count; /* positions in the plan's output */
    uint8_t *data;         /* host memory */
    /* If there are any, only these runs are wanted. NULL if the device always makes all. */
    struct slab_run *runs;
    size_t run_count;
    struct slab *next_free;
};

/* Memory of a device that another process can map. Set the first two, and zero the rest. */
struct shared {
    uint64_t bytes;
    bool will_freeze;      /* by shared_freeze */
    struct device *device; /* which shared_create sets */
    uint8_t *memory;
    int fd;             /* CPU: a sealed memfd, which the owner passes on, closes and sets to -1 */
    uint8_t handle[64]; /* GPU */

    atomic_bool is_being_written; /* through `fd` */
};

/* Some positions of a plan's output, for their places in an array in a GPU's memory. */
struct strided_fill {
    const struct plan *plan;
    const struct layout *layout;
    const struct target *target; /* its memory is the place of position 0 */
    uint64_t first, count;
    const uint8_t *from; /* NULL, or the device's `scratch`, which holds these elements */
    /* If set, the array is only read, and its wrong elements are counted here. For a launch, this
     * is in the GPU's memory, and `from` is set too. */
    struct mismatches *mismatches;
};

struct device;

/* What every device does. */
struct backend {
    /* Writes `count` elements of the output to host memory. */
    bool (*fill)(struct device *device, const struct plan *plan, uint64_t first, uint64_t count,
                 uint8_t *out, struct error *error);
    /* Starts filling a slab. If that succeeds, `wait` or `cancel` must follow. */
    bool (*submit)(struct device *device, struct slab *slab, struct error *error);
    bool (*wait)(struct device *device, struct slab *slab, struct error *error);
    void (*cancel)(struct device *device, struct slab *slab);
    /* If `share` succeeds, `unshare` must follow. */
    bool (*share)(struct device *device, struct shared *shared, struct error *error);
    void (*unshare)(struct device *device, struct shared *shared);
    /* Runs in a forked child, which has none of the other threads, whatever they were doing. */
    void (*after_fork)(struct device *device);
    /* Accepts a half-opened device, and frees it. */
    void (*close)(struct device *device);
};

/* Queues work on a CUDA stream, and may use a slab's worth of device memory. */
typedef bool stream_job(void *context, void *stream, void *scratch, struct error *error);

/* What only a GPU does. */
struct gpu_operations {
    /* Writes bytes of the output to a target in the GPU's memory. */
    bool (*launch)(struct device *device, const struct plan *plan, uint64_t offset, uint64_t length,
                   const struct target *target, struct error *error);
    bool (*launch_strided)(struct device *device, const struct strided_fill *job,
                           struct error *error);

    /* Whether `length` bytes at a target with a caller's stream are this GPU's, as far as CUDA can
     * tell, and whether the stream can be waited for if it has to be. */
    bool (*check)(struct device *device, const struct target *target, uint64_t length,
                  bool must_wait, struct error *error);

    /* The rest are for sequences, which have no program to launch, and for comparisons. */

    /* Makes the GPU's context current, and calls `destroy` whether or not that succeeds. */
    void (*release)(struct device *device, void (*destroy)(void *object), void *object);
    /* Waits for all that is queued on a caller's stream. */
    bool (*synchronize)(struct device *device, void *stream, struct error *error);
    /* Runs a job, waits for what it queued, and copies `bytes` of its scratch memory to `out`. */
    bool (*on_stream)(struct device *device, stream_job *job, void *context, uint8_t *out,
                      size_t bytes, struct error *error);
    /* Copies at most `slab_bytes` to the GPU's memory, and waits. */
    bool (*upload)(struct device *device, uint8_t *to, const uint8_t *from, size_t bytes,
                   struct error *error);
    /* The same from the GPU's memory. */
    bool (*download)(struct device *device, uint8_t *to, const uint8_t *from, size_t bytes,
                     struct error *error);
};

struct device {
    const struct backend *backend;
    const struct gpu_operations *gpu; /* NULL on the CPU */
    enum device_kind kind;
    int ordinal;     /* of a GPU */
    char name[16];   /* as the `device` key spells it */
    char model[256]; /* the instruction set, or the GPU's name */
    uint8_t uuid[UUID_BYTES];
    size_t page_bytes;        /* what shared memory is rounded up to */
    uint64_t shareable_bytes; /* how much can be shared with no risk to the rest of the host */
    size_t slab_bytes;
    size_t look_ahead; /* slabs that one reader may have in flight */
    struct logger log;
    struct slots *slots; /* the CPU's, which all long work needs; NULL on a GPU */

    /* A GPU's memory, through which a sequence goes to a strided array, or a tensor is compared. */
    uint8_t *scratch;
    size_t scratch_bytes;
    pthread_mutex_t scratch_lock;

    bool passed_self_test;
    bool inherited;   /* a GPU that was opened before this process was forked, and is of no use */
    atomic_bool lost; /* nothing works until the process restarts */

    /* For metrics and the watchdog. */
    _Atomic uint64_t fills_begun, fills_ended, generated_bytes;

    pthread_mutex_t lock; /* guards the fields below */
    pthread_cond_t freed;
    struct slab *free_slabs;
    size_t free_count;
    size_t reserve; /* slabs that look-ahead leaves for `fill`, so that slow readers stop nobody */
};

void device_init(struct device *device, const struct backend *backend, enum device_kind kind,
                 int ordinal);
/* Leaves the device with no free slabs and a new lock. */
void device_reset_slabs(struct device *device);
void device_close(struct device *device); /* accepts NULL */

/* Whether the choice allows this device. */
bool device_matches(const struct device *device, const struct device_choice *choice);

/* Ends what `device->fills_begun++` began, and passes `ok` on. */
static inline bool device_fill_ended(struct device *device, uint64_t bytes, bool ok)
{
    if (ok)
        device->generated_bytes += bytes;
    device->fills_ended++;
    return ok;
}

/* Tells the watchdog that a long fill is making progress, and adds `bytes` to the metric. */
static inline void device_note_progress(struct device *device, uint64_t bytes)
{
    device->fills_begun++;
    device_fill_ended(device, bytes, true);
}

/* The memory that sharing `bytes` takes. */
static inline uint64_t device_pages(const struct device *device, uint64_t bytes)
{
    return (bytes + device->page_bytes - 1) / device->page_bytes * device->page_bytes;
}

/* NULL unless more than the reserve is free. */
struct slab *device_spare_slab(struct device *device);
/* Waits for a slab. The caller gives it back before it waits for anything but the device. */
struct slab *device_take_slab(struct device *device);
void device_give_slab(struct device *device, struct slab *slab);
