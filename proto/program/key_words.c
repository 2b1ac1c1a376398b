#include "proto/program/key_words.h"

#include "kernels/core/generator.h"
#include "kernels/generators/torch_cuda/models.h"
#include "proto/spec/format.h"

const char *key_word(enum key key, size_t index)
{
    static const char *const orders[] = {"C", "F", NULL};
    static const char *const devices[] = {"auto", "cpu", "cuda", NULL};
    if (key >= KEY_FIRST_PARAM) {
        const struct word *words = params[key - KEY_FIRST_PARAM].words;
        return words ? words[index].name : NULL;
    }
    switch (key) {
    case KEY_DTYPE:
        return index < DTYPE_COUNT ? dtypes[index].name : NULL;
    case KEY_DIST:
        return index < DIST_COUNT ? dists[index].name : NULL;
    case KEY_GENERATOR:
        return generators[index] ? generators[index]->name : NULL;
    case KEY_ORDER:
        return orders[index];
    case KEY_FORMAT:
        return index < FORMAT_COUNT ? formats[index].name : NULL;
    case KEY_DEVICE:
        return devices[index];
    case KEY_GPU:
        return gpu_models[index].name;
    default:
        return NULL;
    }
}
