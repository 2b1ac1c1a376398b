#include "proto/folders/folder.h"

#include <assert.h>
#include <string.h>

uint64_t folder_list_from(const struct folder *folder, struct text path)
{
    uint64_t low = 0, high = folder->file_count;
    while (low < high) {
        const uint64_t middle = low + (high - low) / 2;
        if (text_order(text_of(folder->kind->path(folder, middle).text), path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool folder_find(const struct folder *folder, struct text path, uint64_t *number,
                 struct error *error)
{
    *number = folder_list_from(folder, path);
    if (*number < folder->file_count && text_equals(path, folder->kind->path(folder, *number).text))
        return true;
    return fail(error, STATUS_NOT_FOUND, "there is no file " QUOTED, QUOTE(path));
}

bool folder_stat(const struct folder *folder, uint64_t number, struct folder_entry *stat,
                 struct error *error)
{
    assert(number < folder->file_count);
    stat->path = folder->kind->path(folder, number);
    return folder->kind->size(folder, number, &stat->size, error);
}

struct output *folder_open(const struct folder *folder, uint64_t number, struct engine *engine,
                           struct error *error)
{
    assert(number < folder->file_count);
    return folder->kind->open(folder, number, engine, error);
}

void folder_destroy(struct folder *folder)
{
    if (folder)
        folder->kind->destroy(folder);
}

void identity_mix(struct hash128 *identity, struct hash128 part)
{
    const struct hash128 both[] = {*identity, part};
    *identity = xxh3_128(both, sizeof both);
}
