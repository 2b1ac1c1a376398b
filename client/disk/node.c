/* --node K/N: which of a folder's files this process writes or checks. */
#include "client/disk/tree.h"
#include "proto/spec/values.h"

#define MEASURED_FILES 20000

bool flag_node(void *target, const char *value, struct error *error)
{
    struct text rest = text_of(value), before;
    int128 index = 0, count = 0;
    text_split(&rest, "/", &before);
    if (!rest.data || !parse_integer(before, "", 0, INT64_MAX, &index, error) ||
        !parse_integer(rest, "", 1, INT64_MAX, &count, error))
        return fail(error, STATUS_INVALID, QUOTED " is not K/N, such as 0/4 for the first of four",
                    QUOTE(text_of(value)));
    if (index >= count)
        return fail(error, STATUS_INVALID, "nodes count from 0, so the last of %s is %s",
                    integer_digits(count).text, integer_digits(count - 1).text);
    *(struct node *)target = (struct node){.index = (uint64_t)index, .count = (uint64_t)count};
    return true;
}

static bool add_sizes(const struct folder *folder, uint64_t first, uint64_t end, int128 *bytes,
                      uint64_t *largest, struct error *error)
{
    for (uint64_t number = first; number < end; number++) {
        struct folder_entry file;
        if (!folder_stat(folder, number, &file, error))
            return false;
        *bytes += file.size;
        if (file.size > *largest)
            *largest = file.size;
    }
    return true;
}

/* Rounds up, so that with fewer files than nodes, node 0 has one. */
static uint64_t cut_by_count(const struct folder *folder, uint64_t index, uint64_t nodes)
{
    return (uint64_t)(((int128)folder->file_count * index + nodes - 1) / nodes);
}

/* A node takes the files whose middles lie in its fraction of the bytes. But it takes at least one,
 * and leaves one for each later node. */
static bool cut_by_bytes(struct node node, const struct folder *folder, struct file_range *files,
                         struct error *error)
{
    int128 total = 0, passed = 0;
    uint64_t largest = 0, number = 0;
    if (!add_sizes(folder, 0, folder->file_count, &total, &largest, error))
        return false;
    for (uint64_t index = 0; index <= node.index; index++) {
        const int128 goal = total * (index + 1) / node.count;
        const uint64_t limit = folder->file_count - (node.count - 1 - index);
        for (files->first = number; number < limit; number++) {
            struct folder_entry file;
            if (!folder_stat(folder, number, &file, error))
                return false;
            if (number > files->first && passed + file.size / 2 > goal)
                break;
            passed += file.size;
        }
    }
    files->end = number;
    return true;
}

/* A dataset's sizes repeat, so the middle of a long range tells what the rest is like. */
static bool measure(const struct folder *folder, struct file_range *files, struct error *error)
{
    const uint64_t count = files->end - files->first;
    const uint64_t measured = folder->is_checkpoint ? count : min_u64(count, MEASURED_FILES);
    const uint64_t first = files->first + (count - measured) / 2;
    int128 bytes = 0;
    if (!add_sizes(folder, first, first + measured, &bytes, &files->largest_file, error))
        return false;
    if (measured < count)
        bytes = bytes / measured * count;
    files->bytes = bytes > UINT64_MAX ? UINT64_MAX : (uint64_t)bytes;
    return true;
}

bool node_files(struct node node, const struct folder *folder, struct file_range *files,
                struct error *error)
{
    *files = (struct file_range){.end = folder->file_count};
    if (node.count <= 1)
        return measure(folder, files, error);
    /* A checkpoint's files are few, and some of them are tiny. */
    if (folder->is_checkpoint && node.count < folder->file_count)
        return cut_by_bytes(node, folder, files, error) && measure(folder, files, error);
    files->first = cut_by_count(folder, node.index, node.count);
    files->end = cut_by_count(folder, node.index + 1, node.count);
    return measure(folder, files, error);
}
