/* Families of names: see records.h. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/disk/writer/records.h"

#define DIGITS "0123456789"
#define GROUP_DIGITS 3
#define MIN_SHARD_DIGITS 5

/* What follows "012/345" at the start of a path, or NULL if the path starts otherwise. */
static const char *after_number(const char *path)
{
    for (; strspn(path, DIGITS) == GROUP_DIGITS; path += GROUP_DIGITS + 1)
        if (path[GROUP_DIGITS] != '/')
            return path + GROUP_DIGITS;
    return NULL;
}

static bool is_numbered_file(const char *path)
{
    const char *ending = after_number(path);
    return ending && *ending == '.';
}

bool is_numbered_directory(const char *path)
{
    const char *ending = after_number(path);
    return ending && *ending == '\0';
}

/* Unlike text_take_suffix, this minds the case of letters, as loaders do. */
static bool take_ending(struct text *name, const char *ending)
{
    const size_t length = strlen(ending);
    if (name->length < length || memcmp(name->data + name->length - length, ending, length) != 0)
        return false;
    name->length -= length;
    return true;
}

static bool take_shard_number(struct text *name, const char *separator, unsigned long *number)
{
    const size_t end = name->length;
    while (name->length > 0 && strchr(DIGITS, name->data[name->length - 1]))
        name->length--;
    *number = strtoul(name->data + name->length, NULL, 10);
    return end - name->length >= MIN_SHARD_DIGITS && take_ending(name, separator);
}

/* False unless the path is that of a safetensors file or index. */
static bool find_stem(const char *path, struct text *stem)
{
    *stem = text_of(path);
    if (take_ending(stem, ".safetensors.index.json"))
        return true;
    if (!take_ending(stem, ".safetensors"))
        return false;
    struct text rest = *stem;
    unsigned long number = 0, total = 0;
    if (take_shard_number(&rest, "-of-", &total) && take_shard_number(&rest, "-", &number) &&
        number <= total)
        *stem = rest;
    return true;
}

bool is_generated_name(const char *path)
{
    struct text stem;
    return is_numbered_file(path) || find_stem(path, &stem);
}

uint64_t family_of_exactly(const char *path)
{
    return xxh3_64(path, strlen(path));
}

uint64_t family_of(const char *path)
{
    struct path head; /* the name that stands for the family */
    struct text stem;
    if (is_numbered_file(path))
        snprintf(head.text, sizeof head.text, "/%s", after_number(path));
    else if (find_stem(path, &stem))
        snprintf(head.text, sizeof head.text, "%.*s.safetensors", (int)stem.length, stem.data);
    else
        return family_of_exactly(path);
    return family_of_exactly(head.text);
}

uint64_t family_of_directory(struct text path)
{
    struct path head;
    snprintf(head.text, sizeof head.text, "%.*s/", (int)path.length, path.data);
    return family_of_exactly(head.text);
}

bool families_have(const struct families *families, uint64_t family)
{
    if (families->count == 0 || family < families->hashes[0])
        return false;
    return families->hashes[offset_at_or_before(families->hashes, families->count, family)] ==
           family;
}

bool families_add(struct families *families, uint64_t family, struct error *error)
{
    if (families_have(families, family))
        return true;
    uint64_t *hashes = reallocarray(families->hashes, families->count + 1, sizeof *hashes);
    if (!hashes)
        return fail_memory(error);
    families->hashes = hashes;
    size_t at = families->count++;
    for (; at > 0 && hashes[at - 1] > family; at--)
        hashes[at] = hashes[at - 1];
    hashes[at] = family;
    return true;
}

static bool add_directories(struct families *families, const char *path, struct error *error)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        const struct text directory = {path, (size_t)(slash - path)};
        if (!families_add(families, family_of_directory(directory), error))
            return false;
    }
    return true;
}

bool families_of_job(struct families *families, const struct write_job *job, struct error *error)
{
    const struct folder *folder = job->tree.folder;
    for (uint64_t number = 0; number < folder->file_count;) {
        const struct file_path path = folder_path(folder, number);
        const bool is_numbered = is_numbered_file(path.text);
        /* Someone who makes 000.npy and then 001.npy with `get` wants both. */
        const bool stands_alone =
            job->scope == SCOPE_FILE || (folder->is_checkpoint && is_numbered);
        const uint64_t family = stands_alone ? family_of_exactly(path.text) : family_of(path.text);
        const char *slash = strchr(path.text, '/');
        if (!is_numbered && !add_directories(families, path.text, error))
            return false;
        /* The rest of a dataset's directory has no new families. */
        if (is_numbered && slash && families_have(families, family))
            number =
                tree_files_in(&job->tree, (struct text){path.text, (size_t)(slash - path.text)})
                    .end;
        else if (families_add(families, family, error))
            number++;
        else
            return false;
    }
    return true;
}
