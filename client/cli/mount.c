/* tensorwell mount */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/commands.h"
#include "client/disk/mount/mount.h"
#include "proto/folders/recipe/recipe.h"
#include "proto/program/log.h"

#define TRIED_DATASET_FILES 1000 /* later files have the same fields */

static void explain(void)
{
    puts("\nDIR must be an empty folder. The files are read-only, and are made as they are read.\n"
         "The command prints a line once they are there, and runs until Ctrl-C, SIGTERM,\n"
         "SIGHUP or `fusermount3 -u DIR`. It needs /dev/fuse and fusermount3, but not root.");
    explain_manifest();
    puts("\nExamples:\n"
         "  tensorwell mount llama/ /models/llama\n"
         "  read -r < <(tensorwell mount images.json data) && python train.py data");
}

/* Dates the files by the last change of what they are made from. So the date is the same at each
 * mount, and whoever compares dates sees an edit. */
static struct timespec date_of(const char *manifest, const struct folder *folder)
{
    const struct path recipes = path_below(manifest, RECIPE_MANIFEST);
    struct stat found;
    if (is_dash(manifest) || stat(is_folder(manifest) ? recipes.text : manifest, &found) != 0)
        return (struct timespec){.tv_sec = time(NULL)};
    const time_t static_files = folder->changed - 1; /* it is rounded up, maybe into the future */
    if (static_files > found.st_ctime)
        return (struct timespec){.tv_sec = static_files};
    return found.st_ctim;
}

/* An absent device or library shows now, and not as EIO in another program. */
static bool try_files(const struct folder *folder, struct engine *engine, struct error *error)
{
    if (folder->file_count > MAX_MOUNTED_FILES)
        return fail_key(error, "per_file", "a mount can have at most %" PRIu64 " files",
                        MAX_MOUNTED_FILES);
    const uint64_t count = folder->is_checkpoint ? folder->file_count
                                                 : min_u64(folder->file_count, TRIED_DATASET_FILES);
    for (uint64_t number = 0; number < count; number++) {
        struct file *file = folder_open(folder, number, engine, error);
        if (!file)
            return false;
        file_close(file);
    }
    return true;
}

static int run(const struct command *command, int argc, char **argv)
{
    static struct engine engine;
    struct engine_options options = {0};
    struct mount mount = {.engine = &engine};
    const struct flag flags[] = {
        {.name = "allow-other",
         .help = "let other users read the files too",
         .set = flag_switch,
         .target = &mount.allows_others},
        ENGINE_FLAGS(options),
        {0},
    };
    const int first = command_flags(command, flags, argc, argv);
    struct error error;
    if (argc - first != 2) {
        fail(&error, STATUS_INVALID, "mount needs a MANIFEST and a DIR; see --help");
        return report(&error);
    }
    struct folder *folder = folder_load(argv[first], &warning_log, &error);
    if (!folder)
        return report(&error);
    mount.folder = folder;
    mount.directory = argv[first + 1];
    mount.modified = date_of(argv[first], folder);
    struct file_range all;
    bool ok = node_files((struct node){0}, folder, &all, &error);
    mount.bytes = all.bytes;
    ok = ok && open_local_engine(&engine, options, &error) && try_files(folder, &engine, &error) &&
         mount_run(&mount, &error);
    engine_close(&engine);
    folder_destroy(folder);
    return ok ? EXIT_SUCCESS : report(&error);
}

const struct command mount_command = {
    .name = "mount",
    .arguments = "MANIFEST DIR",
    .summary = "Show the files of a model or dataset in a folder, without storing them",
    .explain = explain,
    .run = run,
};
