/* The manifest of a NAME in the --manifests folder: where it is, and how to read it within a job.
 */
#pragma once

#include <limits.h>
#include <time.h>

#include "proto/folders/recipe/stat_snapshot.h"
#include "proto/spec/text.h"

struct manifest_file {
    bool is_recipe;
    char recipe[PATH_MAX];     /* the path of NAME/ */
    char label[NAME_MAX + 32]; /* NAME.json or NAME/manifest.json */
    char resolved[PATH_MAX];
    time_t changed; /* from path_changed */
    char *text;
    size_t length, charged;
};

/* The --manifests folder, as given and as realpath has it now. */
struct manifests_root {
    const char *given;
    char resolved[PATH_MAX];
};

bool manifests_root_find(struct manifests_root *root, const char *given, struct error *error);

/* Whether a folder could be called so. The functions below take no other name. */
bool is_folder_name(struct text name);
/* STATUS_NOT_FOUND. Returns false. */
bool fail_no_folder(struct text name, struct error *error);

/* Finds NAME.json, or else NAME/manifest.json. `watch` may be NULL. */
bool manifest_file_find(struct manifest_file *file, const struct manifests_root *root,
                        struct text name, struct stat_snapshot *watch, struct error *error);
/* Finds it and reads its text, which the job is charged for until manifest_file_free. That is due
 * even after a failure. */
bool manifest_file_read(struct manifest_file *file, const struct manifests_root *root,
                        struct text name, struct stat_snapshot *watch, struct error *error);
void manifest_file_free(struct manifest_file *file);
