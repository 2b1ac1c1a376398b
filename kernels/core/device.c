#include "kernels/core/device.h"

#include <stdio.h>
#include <string.h>

void device_init(struct device *device, const struct backend *backend, enum device_kind kind,
                 int ordinal)
{
    device->backend = backend;
    device->kind = kind;
    device->ordinal = ordinal;
    if (kind == DEVICE_CUDA)
        snprintf(device->name, sizeof device->name, "cuda:%d", ordinal);
    else
        snprintf(device->name, sizeof device->name, "cpu");
    pthread_mutex_init(&device->scratch_lock, NULL);
    device_reset_slabs(device);
}

void device_reset_slabs(struct device *device)
{
    device->free_slabs = NULL;
    device->free_count = 0;
    pthread_mutex_init(&device->lock, NULL);
    pthread_cond_init(&device->freed, NULL);
}

void device_close(struct device *device)
{
    if (!device)
        return;
    pthread_cond_destroy(&device->freed);
    pthread_mutex_destroy(&device->lock);
    pthread_mutex_destroy(&device->scratch_lock);
    device->backend->close(device);
}

struct digits uuid_text(const uint8_t uuid[UUID_BYTES])
{
    struct digits digits;
    uuid_format(digits.text, uuid);
    return digits;
}

struct digits device_text(const struct device_choice *choice)
{
    if (choice->kind == DEVICE_AUTO)
        return (struct digits){"auto"};
    if (choice->kind == DEVICE_CPU)
        return (struct digits){"cpu"};
    if (choice->has_uuid)
        return uuid_text(choice->uuid);
    if (choice->ordinal == ANY_GPU)
        return (struct digits){"cuda"};
    struct digits digits;
    snprintf(digits.text, sizeof digits.text, "cuda:%d", choice->ordinal);
    return digits;
}

bool device_matches(const struct device *device, const struct device_choice *choice)
{
    if (choice->kind == DEVICE_AUTO)
        return true;
    if (choice->kind != device->kind)
        return false;
    if (!names_one_gpu(choice))
        return true;
    if (choice->has_uuid)
        return memcmp(choice->uuid, device->uuid, UUID_BYTES) == 0;
    return choice->ordinal == device->ordinal;
}

static struct slab *pop(struct device *device)
{
    struct slab *slab = device->free_slabs;
    device->free_slabs = slab->next_free;
    device->free_count--;
    return slab;
}

struct slab *device_spare_slab(struct device *device)
{
    pthread_mutex_lock(&device->lock);
    struct slab *slab = device->free_count > device->reserve ? pop(device) : NULL;
    pthread_mutex_unlock(&device->lock);
    return slab;
}

struct slab *device_take_slab(struct device *device)
{
    job_pause();
    pthread_mutex_lock(&device->lock);
    while (device->free_count == 0)
        pthread_cond_wait(&device->freed, &device->lock);
    struct slab *slab = pop(device);
    pthread_mutex_unlock(&device->lock);
    return slab;
}

void device_give_slab(struct device *device, struct slab *slab)
{
    pthread_mutex_lock(&device->lock);
    slab->next_free = device->free_slabs;
    device->free_slabs = slab;
    device->free_count++;
    pthread_cond_signal(&device->freed);
    pthread_mutex_unlock(&device->lock);
}
