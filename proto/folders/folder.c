#include "proto/folders/folder.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* The first file from `low` on whose path, cut to `length` bytes, sorts after the key. Unless
 * `is_strict`, an equal path counts too. */
static uint64_t bisect(const struct folder *folder, uint64_t low, struct text key, size_t length,
                       bool is_strict)
{
    for (uint64_t high = folder->file_count; low < high;) {
        const uint64_t middle = low + (high - low) / 2;
        const struct file_path path = folder_path(folder, middle);
        const struct text start = {path.text, min_u64(strlen(path.text), length)};
        const int order = text_order(start, key);
        if (order < 0 || (order == 0 && is_strict))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint64_t folder_list_from(const struct folder *folder, struct text path)
{
    return bisect(folder, 0, path, SIZE_MAX, false);
}

/* The first file from `low` on that sorts after all that start with the prefix. */
static uint64_t end_of_prefix(const struct folder *folder, uint64_t low, struct text prefix)
{
    return prefix.length > 0 ? bisect(folder, low, prefix, prefix.length, true)
                             : folder->file_count;
}

/* Cuts a path that starts with the prefix after the next delimiter. False if it has none. */
static bool cut_at_delimiter(const struct folder_listing *listing, struct text *path)
{
    const struct text delimiter = listing->delimiter;
    const size_t skipped = listing->prefix.length;
    if (delimiter.length == 0 || path->length <= skipped)
        return false;
    const char *found =
        memmem(path->data + skipped, path->length - skipped, delimiter.data, delimiter.length);
    if (found)
        path->length = (size_t)(found - path->data) + delimiter.length;
    return found != NULL;
}

struct folder_listing folder_list(const struct folder *folder, struct text prefix,
                                  struct text delimiter, struct text after)
{
    struct folder_listing listing = {.folder = folder, .prefix = prefix, .delimiter = delimiter};
    listing.first = prefix.length > 0 ? folder_list_from(folder, prefix) : 0;
    listing.end = end_of_prefix(folder, listing.first, prefix);
    if (after.length > 0) {
        /* If `after` lies within a common prefix, that entry sorts before it. */
        const size_t length = cut_at_delimiter(&listing, &after) ? after.length : SIZE_MAX;
        listing.first = min_u64(bisect(folder, listing.first, after, length, true), listing.end);
    }
    return listing;
}

bool folder_list_next(struct folder_listing *listing, struct listed_entry *entry)
{
    if (listing->first == listing->end)
        return false;
    entry->first = listing->first;
    entry->path = folder_path(listing->folder, entry->first);
    struct text path = text_of(entry->path.text);
    entry->is_prefix = cut_at_delimiter(listing, &path);
    entry->path.text[path.length] = '\0';
    entry->end = entry->first + 1;
    if (entry->is_prefix)
        entry->end = end_of_prefix(listing->folder, entry->end, path);
    listing->first = entry->end;
    return true;
}

bool folder_find(const struct folder *folder, struct text path, uint64_t *number,
                 struct error *error)
{
    *number = folder_list_from(folder, path);
    if (*number < folder->file_count && text_equals(path, folder_path(folder, *number).text))
        return true;
    return fail(error, STATUS_NOT_FOUND, "there is no file " QUOTED, QUOTE(path));
}

bool folder_stat(const struct folder *folder, uint64_t number, struct folder_entry *stat,
                 struct error *error)
{
    assert(number < folder->file_count);
    stat->path = folder_path(folder, number);
    return folder->kind->size(folder, number, &stat->size, error);
}

struct file *folder_open(const struct folder *folder, uint64_t number, struct engine *engine,
                         struct error *error)
{
    assert(number < folder->file_count);
    return folder->kind->open(folder, number, engine, error);
}

void *folder_create(const struct folder_kind *kind, size_t bytes, struct error *error)
{
    struct folder *folder = calloc(1, bytes);
    if (folder)
        folder->kind = kind;
    else
        fail_memory(error);
    return folder;
}

void folder_destroy(struct folder *folder)
{
    if (!folder)
        return;
    if (folder->kind->close)
        folder->kind->close(folder);
    arena_free(&folder->arena);
    free(folder);
}

void identity_mix(struct hash128 *identity, struct hash128 hash)
{
    const struct hash128 both[] = {*identity, hash};
    *identity = xxh3_128(both, sizeof both);
}

void identity_mix_string(struct hash128 *identity, const char *string)
{
    identity_mix(identity, xxh3_128(string, strlen(string)));
}
