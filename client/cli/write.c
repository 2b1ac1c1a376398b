/* tensorwell write */
#include <stdlib.h>

#include "client/cli/commands.h"
#include "client/disk/input.h"
#include "client/disk/paths.h"
#include "client/disk/writer/writer.h"
#include "proto/folders/recipe/recipe.h"
#include "proto/program/log.h"

static void explain(void)
{
    puts("\nEach file appears whole or not at all. What Tensorwell wrote in DIR for another\n"
         "manifest is removed. Other files stay, and one that is in the way needs --force.\n"
         "Any number of nodes may write their files into one DIR at once.");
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
    if (!output || is_dash(output))
        return fail(error, STATUS_INVALID, "say which folder to write, as in -o data");
    if (stat(output, &directory) == 0 && !S_ISDIR(directory.st_mode))
        return fail(error, STATUS_INVALID, "-o needs a folder, and %.400s is not one", output);
    return true;
}

static int run(const struct command *command, int argc, char **argv)
{
    static struct engine engine;
    struct engine_options options = {0};
    struct node node = {0};
    struct write_job job = {.scope = SCOPE_FOLDER, .engine = &engine};
    const struct flag flags[] = {
        {.name = "output",
         .letter = 'o',
         .argument = "DIR",
         .help = "write into this folder, which is made if need be",
         .set = flag_text,
         .target = &job.tree.name},
        NODE_FLAG(node),
        {.name = "resume",
         .help = "skip the files that were already written for this manifest",
         .set = flag_switch,
         .target = &job.options.resume},
        WRITE_FLAGS(job.options),
        {.name = "follow-links",
         .help = "let subfolders of DIR be links, as to other disks",
         .set = flag_switch,
         .target = &job.tree.follows_links},
        ENGINE_FLAGS(options),
        {0},
    };
    const int first = command_flags(command, flags, argc, argv);
    struct error error;
    if (!check_usage(argc - first, job.tree.name, &error))
        return report(&error);
    const char *manifest = argv[first];
    struct folder *folder = folder_load(manifest, &warning_log, &error);
    if (!folder)
        return report(&error);
    job.tree.folder = folder;
    job.manifest = manifest_hash(folder);
    job.recipe = is_folder(manifest) ? manifest : NULL;
    const bool ok = inputs_add_manifest(manifest, folder->include, &error) &&
                    node_files(node, folder, &job.tree.files, &error) &&
                    open_local_engine(&engine, options, &error) && writer_run(&job, &error);
    engine_close(&engine);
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
