#include "proto/program/device_list.h"

#include "proto/spec/values.h"

/* After a GPU, a bare number is another GPU, as in cuda:0,2. */
static bool parse_listed_device(struct text item, const struct device_list *list,
                                struct device_choice *device, struct error *error)
{
    *device = (struct device_choice){.kind = DEVICE_CUDA};
    if (list->count > 0 && parse_gpu(item, device))
        return true;
    return parse_device(item, device, error) ||
           fail(error, STATUS_INVALID,
                QUOTED " is not auto, cpu, cuda, cuda:N or a GPU's whole UUID (GPU-...)",
                QUOTE(item));
}

bool parse_device_list(struct text text, struct device_list *list, struct error *error)
{
    bool has_auto = false, has_cpu = false, has_every_gpu = false;
    *list = (struct device_list){0};
    for (struct text item; text_split(&text, ",", &item);) {
        struct device_choice device;
        item = text_trim(item);
        if (item.length == 0)
            continue;
        if (!parse_listed_device(item, list, &device, error))
            return false;
        if (device.kind == DEVICE_AUTO)
            has_auto = true;
        else if (device.kind == DEVICE_CPU)
            has_cpu = true;
        else if (!names_one_gpu(&device))
            has_every_gpu = true;
        else if (list->count < MAX_GPUS)
            list->gpus[list->count++] = device;
        else
            return fail(error, STATUS_INVALID, "lists more than %d GPUs", MAX_GPUS);
    }
    const bool has_gpu = has_every_gpu || list->count > 0;
    if (!has_auto && !has_cpu && !has_gpu)
        return fail(error, STATUS_INVALID, "names no device; use auto, cpu, cuda or cuda:N");
    if (has_auto && (has_cpu || has_gpu))
        return fail(error, STATUS_INVALID,
                    "auto stands alone; for the CPU and some GPUs, write cpu,cuda:0,cuda:1");
    if (has_every_gpu && list->count > 0)
        return fail(error, STATUS_INVALID, "cuda is every GPU, so it cannot go with single ones");
    if (has_cpu && !has_gpu)
        list->kind = DEVICE_CPU;
    else if (has_gpu && !has_cpu)
        list->kind = DEVICE_CUDA;
    return true;
}
