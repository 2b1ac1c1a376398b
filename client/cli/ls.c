/* tensorwell ls */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/commands.h"
#include "client/disk/paths.h"
#include "client/disk/tree.h"
#include "proto/folders/recipe/recipe.h"
#include "proto/program/log.h"

static void explain(void)
{
    puts("\nEach line has a file's size in bytes, a tab and its path. Nothing is generated, so\n"
         "the devices and threads make no difference.");
    explain_manifest();
    puts("\nExamples:\n"
         "  tensorwell ls images.json | head\n"
         "  tensorwell ls llama/ --node 0/4");
}

static bool list(const struct folder *folder, const struct file_range *files, struct error *error)
{
    for (uint64_t number = files->first; number < files->end && !ferror(stdout); number++) {
        struct folder_entry file;
        if (!folder_stat(folder, number, &file, error))
            return false;
        /* A recipe's file may have any name, and must still take one line. */
        printf("%" PRIu64 "\t", file.size);
        print_plain(file.path.text);
        putchar('\n');
    }
    if (!ferror(stdout) && fflush(stdout) == 0)
        return true;
    return errno == EPIPE || fail_write("standard output", error);
}

static int run(const struct command *command, int argc, char **argv)
{
    struct node node = {0};
    struct engine_options unused = {0}; /* every command takes these */
    const struct flag flags[] = {NODE_FLAG(node), ENGINE_FLAGS(unused), {0}};
    const int first = command_flags(command, flags, argc, argv);
    struct error error;
    if (argc - first != 1) {
        fail(&error, STATUS_INVALID, "ls needs one MANIFEST; see --help");
        return report(&error);
    }
    struct folder *folder = folder_load(argv[first], &warning_log, &error);
    struct file_range files;
    const bool ok =
        folder && node_files(node, folder, &files, &error) && list(folder, &files, &error);
    folder_destroy(folder);
    return ok ? EXIT_SUCCESS : report(&error);
}

const struct command ls_command = {
    .name = "ls",
    .arguments = "MANIFEST",
    .summary = "List the files of a model or dataset",
    .explain = explain,
    .run = run,
};
