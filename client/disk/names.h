/* What the writer can tell from a file's name.
 *
 * A *family* is the names that a loader takes together: STEM.safetensors with its index and shards,
 * or a dataset's numbered files of one ending. Any other name is a family of its own. A family is
 * known by a hash, so a few numbers stand for the names of a billion files. */
#pragma once

#include "client/disk/job.h"

struct families {
    uint64_t *hashes; /* ascending; for the owner to free */
    size_t count;
};

uint64_t family_of(const char *path);
/* The family that has this one name alone. */
uint64_t family_of_exactly(const char *path);
bool families_have(const struct families *families, uint64_t family);
bool families_add(struct families *families, uint64_t family, struct error *error);
/* The families of all the files of a job's folder, whichever node writes them. */
bool families_of_job(struct families *families, const struct write_job *job, struct error *error);

/* Whether a dataset or a checkpoint could have a file of this path. */
bool is_generated_name(const char *path);
/* Whether a dataset could have a directory of this path. */
bool is_numbered_directory(const char *path);

/* A hidden name beside `path`: ".tensorwell-NUMBER-", and as much of the final name as fits. */
struct tree_path temporary_name(const char *path, uint64_t number);
/* The reverse, or false if the path is no temporary one. *is_cut says that the name may go on. */
bool final_name(const char *temporary, struct tree_path *path, bool *is_cut);
