/* A recipe's static files, and the folder that has them beside the generated ones. */
#pragma once

#include "kernels/base/log.h"
#include "proto/folders/folder.h"
#include "proto/folders/recipe/stat_snapshot.h"

#define MAX_RECIPE_FILES 10000
#define MAX_RECIPE_BYTES ((uint64_t)8 << 30) /* each must be read, for its ETag */

struct recipe_place {
    const char *path;               /* NULL for a manifest alone, which has no static files */
    time_t changed;                 /* the manifest's date, from path_changed */
    const char *label;              /* for messages */
    const char *root;               /* as realpath gives it. No link is followed out of it */
    struct stat_snapshot *snapshot; /* gets the folder and its files; may be NULL */
    const struct logger *warnings;  /* may be NULL */
};

/* The generated files and the static ones, each with its date. The static files are those at the
 * recipe's top and in the subfolders of generated->include. One that is less readable than the
 * manifest, or a link out of the root or into a hidden path, is left out with a warning.
 * `generated` outlives the result, whose held_bytes count only what it adds. */
struct folder *recipe_folder(const struct recipe_place *place, const struct folder *generated,
                             struct error *error);
const struct folder *recipe_folder_generated(const struct folder *recipe);
/* Makes it destroy `generated` with itself. */
void recipe_folder_adopt(struct folder *recipe, struct folder *generated);

/* For the folder of a manifest that is not a recipe's, and so has no subfolders to include. */
bool check_no_include(const struct folder *generated, struct error *error);
/* For a recipe's file that is named like a generated one. Returns false. */
bool fail_name_clash(const char *label, const char *name, struct error *error);
