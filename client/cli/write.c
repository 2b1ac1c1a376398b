/* tensorwell write */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/commands.h"
#include "client/cli/crew.h"
#include "client/cli/destination.h"
#include "client/cli/room.h"
#include "client/cli/write_files.h"
#include "proto/folders/recipe.h"
#include "proto/program/log.h"

struct write_options {
    struct engine_options engine;
    struct node node;
    const char *manifest, *output;
    bool resumes, overcommits;
};

static void explain(void)
{
    puts("\nEach file appears whole or not at all, and replaces one of its name. Other files in\n"
         "DIR stay. Any number of nodes may write their shares into one DIR at once.");
    explain_manifest();
    puts("\nExamples:\n"
         "  tensorwell write llama/ -o /models/llama\n"
         "  tensorwell write images.json -o /data/images --resume \\\n"
         "      --node $SLURM_PROCID/$SLURM_NTASKS");
}

static bool check_usage(int count, const char *output, struct error *error)
{
    struct stat directory;
    if (count != 1)
        return fail(error, STATUS_INVALID, "write needs one MANIFEST; see --help");
    if (!output || strcmp(output, "-") == 0)
        return fail(error, STATUS_INVALID, "say which folder to write, as in -o data");
    if (stat(output, &directory) == 0 && !S_ISDIR(directory.st_mode))
        return fail(error, STATUS_INVALID, "-o needs a folder, and %.400s is not one", output);
    return true;
}

static bool check_not_recipe(const struct tree *tree, const char *manifest, struct error *error)
{
    struct stat directory, recipe;
    if (strcmp(manifest, "-") == 0 || stat(manifest, &recipe) != 0 ||
        fstat(tree->fd, &directory) != 0 || !is_same_file(&recipe, &directory))
        return true;
    return fail(error, STATUS_INVALID,
                "%.400s is the recipe itself, and would no longer be one with the generated "
                "files in it; write to another folder",
                tree->name);
}

static bool open_directory(struct tree *tree, const struct write_options *options,
                           enum old_files *old_files, struct error *error)
{
    char inside[PATH_MAX + 1];
    snprintf(inside, sizeof inside, "%s/", tree->name);
    if (tree->fd >= 0)
        return true;
    if (make_folders_of(AT_FDCWD, inside))
        tree->fd = open(tree->name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (tree->fd < 0)
        return fail_write(tree->name, error);
    /* It need not be empty: another node may have been sooner, or the name may end in "..". */
    *old_files = remove_leftovers(tree, options->resumes);
    return true;
}

static bool write_tree(struct tree *tree, const struct write_options *options, struct error *error)
{
    static struct engine engine;
    /* A directory that is not there yet is made only once the job is known to be possible. */
    tree->fd = open(tree->name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    enum old_files old_files =
        tree->fd >= 0 ? remove_leftovers(tree, options->resumes) : OLD_FILES_NONE;
    const bool ok = (options->overcommits || check_room(tree, old_files, error)) &&
                    crew_open_engine(&engine, options->engine, tree, error) &&
                    open_directory(tree, options, &old_files, error) &&
                    check_not_recipe(tree, options->manifest, error) &&
                    write_files(tree, old_files, &engine, error);
    engine_close(&engine);
    if (tree->fd >= 0)
        close(tree->fd);
    return ok;
}

static int run(const struct command *command, int argc, char **argv)
{
    struct write_options options = {0};
    const struct flag flags[] = {
        {.name = "output",
         .letter = 'o',
         .argument = "DIR",
         .help = "write into this folder, which is made if need be",
         .set = flag_text,
         .target = &options.output},
        NODE_FLAG(options.node),
        {.name = "resume",
         .help = "skip the files that are there with the right size",
         .set = flag_switch,
         .target = &options.resumes},
        {.name = "overcommit",
         .help = "start even if the disk seems too small, as one that compresses may",
         .set = flag_switch,
         .target = &options.overcommits},
        ENGINE_FLAGS(options.engine),
        {0},
    };
    const int first = command_flags(command, flags, argc, argv);
    struct error error;
    if (!check_usage(argc - first, options.output, &error))
        return report(&error);
    options.manifest = argv[first];
    struct folder *folder = folder_load(options.manifest, &warning_log, &error);
    struct tree tree = {.folder = folder, .name = options.output};
    const bool ok = folder && node_share(options.node, folder, &tree.share, &error) &&
                    write_tree(&tree, &options, &error);
    folder_destroy(folder);
    return ok ? EXIT_SUCCESS : report(&error);
}

const struct command write_command = {
    .name = "write",
    .arguments = "MANIFEST -o DIR",
    .summary = "Write the files of a model or dataset",
    .explain = explain,
    .run = run,
};
