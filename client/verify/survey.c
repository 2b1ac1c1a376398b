#include "client/verify/survey.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

#include "proto/formats/element.h"

#define CHUNK_BYTES ((uint64_t)8 << 20) /* what one thread takes of a file at a time */
#define MAX_HELPERS 63

struct survey {
    struct tensor *tensor;
    bool big_endian;
    const struct disk_file *file;
    uint64_t offset;              /* of the tensor in the file */
    _Atomic uint64_t taken;       /* where the next share starts */
    _Atomic uint64_t equal_bytes; /* where the first share that is not equal starts */
};

static bool share_is_equal(const struct survey *survey, uint64_t at, uint64_t end)
{
    alignas(64) uint8_t expected[256 << 10], found[sizeof expected];
    struct error ignored;
    /* Small pieces stay in the processor's cache, but a direct read has no read-ahead. */
    const size_t piece = survey->file->is_direct ? sizeof found : sizeof found / 4;
    for (; at < end; at += piece) {
        const size_t length = min_u64(end - at, piece);
        if (disk_file_read(survey->file, found, length, survey->offset + at) != (ssize_t)length ||
            !tensor_read(survey->tensor, at, length, expected, &ignored))
            return false;
        if (survey->big_endian)
            elements_swap(survey->tensor->plan.dtype, found, length);
        if (memcmp(expected, found, length) != 0)
            return false;
    }
    return true;
}

static void *survey_shares(void *argument)
{
    struct survey *survey = argument;
    const uint64_t bytes = survey->tensor->plan.bytes;
    for (;;) {
        const uint64_t at = atomic_fetch_add(&survey->taken, CHUNK_BYTES);
        if (at >= survey->equal_bytes)
            break;
        if (share_is_equal(survey, at, min_u64(bytes, at + CHUNK_BYTES)))
            continue;
        uint64_t known = survey->equal_bytes;
        while (at < known && !atomic_compare_exchange_weak(&survey->equal_bytes, &known, at)) {
            /* another thread lowered it meanwhile */
        }
    }
    return NULL;
}

uint64_t survey_equal_start(const struct input *input, struct tensor *tensor, bool big_endian,
                            unsigned threads)
{
    const struct plan *plan = &tensor->plan;
    struct survey survey = {.tensor = tensor,
                            .big_endian = big_endian,
                            .file = &input->file,
                            .offset = input->start + input->position,
                            .equal_bytes = plan->bytes};
    if (plan->bytes <= CHUNK_BYTES || tensor->device->kind == DEVICE_CUDA ||
        !tensor_has_random_access(tensor) || !input->is_seekable)
        return 0;
    pthread_t helpers[MAX_HELPERS];
    unsigned count = 0;
    while (count + 1 < threads && count < MAX_HELPERS && (count + 1) * CHUNK_BYTES < plan->bytes &&
           pthread_create(&helpers[count], NULL, survey_shares, &survey) == 0)
        count++;
    survey_shares(&survey);
    while (count > 0)
        pthread_join(helpers[--count], NULL);
    return survey.equal_bytes;
}
