#include "kernels/generators/curand/cursor.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/core/generator.h"
#include "kernels/generators/curand/library.h"

/* A multiple of every generator's round: 4096 or 8192 values, and 262144 for Philox's doubles. */
#define CHUNK_VALUES ((uint64_t)1 << 18)

static size_t value_bytes(const struct cursor *cursor)
{
    return dtype_part(cursor->plan->spec.dtype)->size;
}

/* An offset counts the generator's own steps, and XORWOW and Philox take two for a double. */
static uint64_t offset_of(const struct cursor *cursor, uint64_t position)
{
    const int type = cursor->plan->spec.generator->variant;
    const bool two_steps =
        value_bytes(cursor) == 8 && (type == CURAND_XORWOW || type == CURAND_PHILOX);
    return two_steps ? 2 * position : position;
}

static void destroy(void *generator)
{
    curand.curandDestroyGenerator(generator);
}

static void destroy_generator(struct cursor *cursor)
{
    if (!cursor->generator)
        return;
    if (cursor->device->gpu)
        cursor->device->gpu->release(cursor->device, destroy, cursor->generator);
    else
        destroy(cursor->generator);
    cursor->generator = NULL;
}

/* Always a new generator: reseeding does not rewind one, and costs as much. */
static bool create_generator(struct cursor *cursor, struct error *error)
{
    const struct spec *spec = &cursor->plan->spec;
    const int type = spec->generator->variant;
    void *made = NULL;
    const bool created = cursor->device->gpu
                             ? CURAND_CALL(error, curandCreateGenerator, &made, type)
                             : CURAND_CALL(error, curandCreateGeneratorHost, &made, type);
    if (!created)
        return false;
    cursor->generator = made;
    if (spec->generator->has_seed &&
        !(CURAND_CALL(error, curandSetGeneratorOrdering, made, CURAND_LEGACY_ORDER) &&
          CURAND_CALL(error, curandSetPseudoRandomGeneratorSeed, made, spec->seed)))
        return false;
    return cursor->next == 0 ||
           CURAND_CALL(error, curandSetGeneratorOffset, made, offset_of(cursor, cursor->next));
}

static bool call_library(const struct cursor *cursor, void *out, size_t count, struct error *error)
{
    const struct real mean = cursor->plan->program.shift, scale = cursor->plan->program.scale;
    const bool wide = value_bytes(cursor) == 8;
    void *g = cursor->generator;
    switch (cursor->plan->spec.dist) {
    case DIST_BITS:
        return CURAND_CALL(error, curandGenerate, g, out, count);
    case DIST_POISSON:
        return CURAND_CALL(error, curandGeneratePoisson, g, out, count, scale.f64);
    case DIST_NORMAL:
        if (wide)
            return CURAND_CALL(error, curandGenerateNormalDouble, g, out, count, mean.f64,
                               scale.f64);
        return CURAND_CALL(error, curandGenerateNormal, g, out, count, mean.f32, scale.f32);
    case DIST_LOGNORMAL:
        if (wide)
            return CURAND_CALL(error, curandGenerateLogNormalDouble, g, out, count, mean.f64,
                               scale.f64);
        return CURAND_CALL(error, curandGenerateLogNormal, g, out, count, mean.f32, scale.f32);
    default:
        if (wide)
            return CURAND_CALL(error, curandGenerateUniformDouble, g, out, count);
        return CURAND_CALL(error, curandGenerateUniform, g, out, count);
    }
}

struct call {
    struct cursor *cursor;
    uint64_t count;
    void *out;
    bool to_chunk; /* by way of the stream's scratch memory */
};

static bool run_call(void *context, void *stream, void *scratch, struct error *error)
{
    const struct call *call = context;
    struct cursor *cursor = call->cursor;
    if (!cursor->generator && !create_generator(cursor, error))
        return false;
    if (stream && !CURAND_CALL(error, curandSetStream, cursor->generator, stream))
        return false;
    if (!call_library(cursor, call->to_chunk ? scratch : call->out, call->count, error))
        return false;
    cursor->next += call->count;
    return true;
}

/* Making a generator can take a tenth of a second, so even a job's first call needs a turn. */
static bool run_on_host(struct call *call, struct error *error)
{
    struct cursor *cursor = call->cursor;
    if (!job_poll(error))
        return false;
    const bool took_slot = !cursor->generator && slot_acquire(cursor->device->slots);
    const bool ok = job_is_wanted(error) && run_call(call, NULL, cursor->chunk, error);
    if (took_slot)
        slot_release();
    return ok;
}

/* The next values, to the device's own memory, or to the cursor's chunk. */
static bool generate(struct cursor *cursor, uint64_t count, void *out, struct error *error)
{
    struct device *device = cursor->device;
    struct call call = {
        .cursor = cursor, .count = count, .out = out, .to_chunk = out == cursor->chunk};
    if (!device->gpu)
        return run_on_host(&call, error);
    return job_is_wanted(error) &&
           device->gpu->on_stream(device, run_call, &call, cursor->chunk,
                                  call.to_chunk ? count * value_bytes(cursor) : 0, error);
}

static bool seek(struct cursor *cursor, uint64_t position, struct error *error)
{
    const bool by_replay = cursor->plan->spec.generator->variant == CURAND_MTGP32;
    if (cursor->next == position)
        return true;
    if (!by_replay || cursor->next > position) {
        destroy_generator(cursor);
        cursor->next = by_replay ? 0 : position;
    }
    cursor->chunk_end = 0;
    while (cursor->next < position) {
        if (!generate(cursor, CHUNK_VALUES, cursor->chunk, error))
            return false;
        device_note_progress(cursor->device, CHUNK_VALUES * value_bytes(cursor));
    }
    return true;
}

static bool load_chunk(struct cursor *cursor, uint64_t start, struct error *error)
{
    const struct plan *plan = cursor->plan;
    const uint64_t left = plan->whole_count * plan->spec.dtype->size / value_bytes(cursor) - start;
    /* Normals come in pairs, so an odd length gets one more. */
    const uint64_t count = left < CHUNK_VALUES ? left + left % 2 : CHUNK_VALUES;
    if (!seek(cursor, start, error) || !generate(cursor, count, cursor->chunk, error))
        return false;
    cursor->chunk_start = start;
    cursor->chunk_end = start + count;
    return true;
}

/* Copies from the chunk that holds byte `at` of the whole tensor, and lowers *length to fit it. */
static bool copy_from_chunk(struct cursor *cursor, uint64_t at, uint64_t *length, uint8_t *out,
                            bool out_on_gpu, struct error *error)
{
    const size_t size = value_bytes(cursor);
    const uint64_t value = at / size;
    const bool is_loaded = value >= cursor->chunk_start && value < cursor->chunk_end;
    if (!is_loaded && !load_chunk(cursor, value - value % CHUNK_VALUES, error))
        return false;
    const uint8_t *from = cursor->chunk + (at - cursor->chunk_start * size);
    *length = min_u64(*length, cursor->chunk_end * size - at);
    if (out_on_gpu)
        return cursor->device->gpu->upload(cursor->device, out, from, *length, error);
    memcpy(out, from, *length);
    return true;
}

bool cursor_read(struct cursor *cursor, uint64_t offset, uint64_t length,
                 const struct target *target, struct error *error)
{
    const size_t size = value_bytes(cursor), chunk_bytes = CHUNK_VALUES * size;
    const bool out_on_gpu = target->kind != TARGET_HOST;
    const bool is_own_memory = out_on_gpu == (cursor->device->kind == DEVICE_CUDA);
    if (!cursor->chunk)
        cursor->chunk = malloc(chunk_bytes);
    if (!cursor->chunk)
        return fail_memory(error);
    uint64_t at = cursor->plan->view.start * cursor->plan->spec.dtype->size + offset;
    for (uint8_t *out = target->memory; length > 0;) {
        uint64_t done = length;
        if (is_own_memory && at % chunk_bytes == 0 && length >= chunk_bytes &&
            (uintptr_t)out % 16 == 0) {
            /* Whole chunks go straight to their place: on the CPU, one in each turn. */
            done = out_on_gpu ? length - length % chunk_bytes : chunk_bytes;
            if (!seek(cursor, at / size, error) || !generate(cursor, done / size, out, error))
                return false;
        } else if (!copy_from_chunk(cursor, at, &done, out, out_on_gpu, error)) {
            return false;
        }
        at += done;
        out += done;
        length -= done;
    }
    return true;
}

bool cursor_is_costly_to_lose(const struct cursor *cursor)
{
    return cursor->plan->spec.generator->variant == CURAND_MTGP32 &&
           cursor->next >= MTGP32_SEEK_LIMIT / 4;
}

void cursor_reset(struct cursor *cursor)
{
    destroy_generator(cursor);
    free(cursor->chunk);
    cursor->chunk = NULL;
    cursor->next = cursor->chunk_start = cursor->chunk_end = 0;
}
