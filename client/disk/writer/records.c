/* A record is named .tensorwell.MANIFEST.SECONDS.NANOSECONDS.FIRST.END.SALT, in hexadecimal, where
 * FIRST and END bound the run's file numbers. Each of its lines is the hash of one family. */
#include "client/disk/writer/records.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "proto/program/file.h"

#define PREFIX ".tensorwell."
#define ATTRIBUTE "user.tensorwell"
#define MAX_RECORD_BYTES ((size_t)1 << 20)
#define COARSEST_TICK_S 2 /* FAT's. Lustre keeps whole seconds */

struct record {
    uint64_t manifest, first, end;
    struct timespec mtime;
    char name[NAME_MAX + 1];
    bool is_read;
    uid_t owner;
    struct families families;
};

struct attribute {
    char text[2 * 16 + 2]; /* "MANIFEST.CHECK" */
};

static struct attribute attribute_of(uint64_t manifest, const char *path, struct timespec mtime)
{
    const uint64_t facts[] = {family_of_exactly(path), (uint64_t)mtime.tv_sec,
                              (uint64_t)mtime.tv_nsec};
    struct attribute attribute;
    snprintf(attribute.text, sizeof attribute.text, "%016" PRIx64 ".%016" PRIx64, manifest,
             (uint64_t)xxh3_64(facts, sizeof facts));
    return attribute;
}

static bool parse_name(struct record *record, const char *name)
{
    uint64_t numbers[6];
    const char *rest = name + strlen(PREFIX) - 1;
    for (size_t k = 0; k < COUNT_OF(numbers); k++) {
        char *end = NULL;
        if (*rest != '.')
            return false;
        numbers[k] = strtoull(rest + 1, &end, 16);
        rest = end;
    }
    *record = (struct record){
        .manifest = numbers[0],
        .mtime = {.tv_sec = (time_t)numbers[1], .tv_nsec = (long)numbers[2]},
        .first = numbers[3],
        .end = numbers[4],
    };
    snprintf(record->name, sizeof record->name, "%s", name);
    return *rest == '\0';
}

/* A record that cannot be read has no families, and so vouches for nothing. */
static void read_record(struct record *record, const struct tree *tree)
{
    if (record->is_read)
        return;
    record->is_read = true;
    const struct path path = tree_path(tree, record->name);
    struct stat found;
    if (lstat(path.text, &found) != 0 || !S_ISREG(found.st_mode))
        return;
    record->owner = found.st_uid;
    struct error ignored;
    size_t length = 0;
    char *text = file_read(path.text, MAX_RECORD_BYTES, &length, &ignored);
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;)
        families_add(&record->families, strtoull(line, NULL, 16), &ignored);
    free(text);
}

static int compare_mtimes(struct timespec left, struct timespec right)
{
    if (left.tv_sec != right.tv_sec)
        return left.tv_sec < right.tv_sec ? -1 : 1;
    return (left.tv_nsec > right.tv_nsec) - (left.tv_nsec < right.tv_nsec);
}

static int compare_records(const void *left, const void *right)
{
    return compare_mtimes(((const struct record *)left)->mtime,
                          ((const struct record *)right)->mtime);
}

/* The index of the first record whose mtime is not before the given time. */
static size_t find_mtime(const struct records *records, struct timespec mtime)
{
    size_t low = 0, high = records->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (compare_mtimes(records->list[middle].mtime, mtime) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static enum author author_of(const struct records *records, uint64_t manifest)
{
    if (manifest == 0)
        return BY_GET;
    return manifest == records->job->manifest ? FOR_THIS_MANIFEST : FOR_OTHER_MANIFEST;
}

static int has_prefix(const struct dirent *entry)
{
    return strncmp(entry->d_name, PREFIX, strlen(PREFIX)) == 0;
}

/* A record that is not listed, for want of memory or permission, vouches for nothing. */
static void list_records(struct records *records)
{
    if (records->is_listed)
        return;
    records->is_listed = true;
    struct dirent **entries = NULL;
    const int count = scandirat(records->job->tree.fd, ".", &entries, has_prefix, NULL);
    if (count > 0)
        records->list = calloc((size_t)count, sizeof *records->list);
    for (int k = 0; k < count; k++) {
        if (records->list && parse_name(&records->list[records->count], entries[k]->d_name))
            records->count++;
        free(entries[k]);
    }
    free((void *)entries);
    if (records->list)
        qsort(records->list, records->count, sizeof *records->list, compare_records);
}

bool records_open(struct records *records, const struct write_job *job, struct error *error)
{
    *records = (struct records){.job = job};
    /* A job of one file looks for records only if it meets an old file with no attribute. */
    if (job->scope != SCOPE_FILE)
        list_records(records);
    for (size_t k = 0; k < records->count; k++) {
        const enum author author = author_of(records, records->list[k].manifest);
        if (author == FOR_THIS_MANIFEST)
            records->has_this_manifest = true;
        /* Another node may remove this record at any time, so it is read before its files are. */
        if (author == FOR_OTHER_MANIFEST) {
            records->has_other_manifest = true;
            read_record(&records->list[k], &job->tree);
        }
    }
    return families_of_job(&records->families, job, error);
}

void records_close(struct records *records)
{
    for (size_t k = 0; k < records->count; k++)
        free(records->list[k].families.hashes);
    free(records->list);
    free(records->families.hashes);
}

/* In a folder that several users may write, such as /tmp, a record covers only its owner's files.
 */
static bool vouches_for(const struct record *record, const char *path, const struct stat *found)
{
    if (record->owner != found->st_uid && record->owner != geteuid() && record->owner != 0)
        return false;
    return families_have(&record->families, family_of(path)) ||
           families_have(&record->families, family_of_exactly(path));
}

static enum author author_by_record(struct records *records, const char *path,
                                    const struct stat *found)
{
    for (size_t k = find_mtime(records, found->st_mtim); k < records->count; k++) {
        struct record *record = &records->list[k];
        if (!is_same_time(record->mtime, found->st_mtim))
            break;
        read_record(record, &records->job->tree);
        if (vouches_for(record, path, found))
            return author_of(records, record->manifest);
    }
    return BY_OTHERS;
}

static enum author author_by_attribute(const struct records *records, const char *path,
                                       const struct stat *found)
{
    struct attribute attribute = {""};
    if (lgetxattr(tree_path(&records->job->tree, path).text, ATTRIBUTE, attribute.text,
                  sizeof attribute.text - 1) < 0)
        return BY_OTHERS;
    const uint64_t manifest = strtoull(attribute.text, NULL, 16);
    if (strcmp(attribute.text, attribute_of(manifest, path, found->st_mtim).text) != 0)
        return BY_OTHERS;
    return author_of(records, manifest);
}

enum author records_author(struct records *records, const char *path, const struct stat *found)
{
    if (!S_ISREG(found->st_mode))
        return BY_OTHERS;
    enum author author = author_by_record(records, path, found);
    if (author == BY_OTHERS)
        author = author_by_attribute(records, path, found);
    if (author == BY_OTHERS && !records->is_listed) {
        list_records(records);
        author = author_by_record(records, path, found);
    }
    return author;
}

bool records_name_directory(const struct records *records, const char *path)
{
    const uint64_t family = family_of_directory(text_of(path));
    for (size_t k = 0; k < records->count; k++)
        if (author_of(records, records->list[k].manifest) == FOR_OTHER_MANIFEST &&
            families_have(&records->list[k].families, family))
            return true;
    return false;
}

/* Where times cannot be set, a file keeps its own, and will count as someone else's. */
void records_set_mtime(const struct records *records, int fd)
{
    futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, records->mtime});
}

static bool is_taken(const struct records *records, struct timespec mtime)
{
    for (size_t k = find_mtime(records, mtime);
         k < records->count && is_same_time(records->list[k].mtime, mtime); k++)
        if (author_of(records, records->list[k].manifest) == FOR_OTHER_MANIFEST)
            return true;
    return false;
}

/* A file system that rounds times would give the current time to an immediate edit too, and may
 * have given it to the previous run. On such a file system, choose a time a little in the past. */
static bool choose_mtime(struct records *records, int fd)
{
    struct stat found;
    clock_gettime(CLOCK_REALTIME, &records->mtime);
    records_set_mtime(records, fd);
    if (fstat(fd, &found) != 0)
        return false;
    if (is_same_time(found.st_mtim, records->mtime))
        return true;
    records->mtime = found.st_mtim;
    do
        records->mtime.tv_sec -= COARSEST_TICK_S;
    while (is_taken(records, records->mtime));
    return true;
}

static bool add_attribute(const struct records *records, int fd)
{
    const struct folder *folder = records->job->tree.folder;
    const struct attribute attribute =
        attribute_of(records->job->manifest, folder_path(folder, 0).text, records->mtime);
    return fsetxattr(fd, ATTRIBUTE, attribute.text, strlen(attribute.text), 0) == 0;
}

static bool add_record(struct records *records, uint64_t salt, struct error *error)
{
    const struct tree *tree = &records->job->tree;
    char name[NAME_MAX + 1];
    snprintf(name, sizeof name,
             PREFIX "%016" PRIx64 ".%" PRIx64 ".%" PRIx64 ".%" PRIx64 ".%" PRIx64 ".%" PRIx32,
             records->job->manifest, (uint64_t)records->mtime.tv_sec,
             (uint64_t)records->mtime.tv_nsec, tree->files.first, tree->files.end, (uint32_t)salt);
    const struct path path = tree_path(tree, name);
    FILE *file = fopen(path.text, "wxe");
    if (!file)
        return fail_write(path.text, error);
    for (size_t k = 0; k < records->families.count; k++)
        fprintf(file, "%016" PRIx64 "\n", records->families.hashes[k]);
    const bool ok = (fflush(file) == 0 && !ferror(file) && fsync(fileno(file)) == 0) ||
                    fail_write(path.text, error);
    fclose(file);
    if (ok)
        memcpy(records->added, name, sizeof name);
    else
        unlink(path.text);
    return ok;
}

bool records_add(struct records *records, int fd, uint64_t salt, struct error *error)
{
    if (!choose_mtime(records, fd))
        return fail_write(records->job->tree.name, error);
    if (records->job->scope == SCOPE_FILE && add_attribute(records, fd))
        return true;
    return add_record(records, salt, error);
}

void records_remove_added(const struct records *records)
{
    if (records->added[0])
        unlinkat(records->job->tree.fd, records->added, 0);
}

static bool is_obsolete(const struct records *records, const struct record *record)
{
    const struct write_job *job = records->job;
    const enum author author = author_of(records, record->manifest);
    if (author == FOR_THIS_MANIFEST)
        return !job->options.resume && record->first >= job->tree.files.first &&
               record->end <= job->tree.files.end;
    if (job->scope == SCOPE_FOLDER)
        return author == FOR_OTHER_MANIFEST;
    return record->families.count == 1 &&
           families_have(&records->families, record->families.hashes[0]);
}

void records_remove_obsolete(const struct records *records)
{
    for (size_t k = 0; k < records->count; k++)
        if (is_obsolete(records, &records->list[k]))
            unlinkat(records->job->tree.fd, records->list[k].name, 0);
}
