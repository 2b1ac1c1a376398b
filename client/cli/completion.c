/* tensorwell completion */
#include <stdlib.h>
#include <string.h>

#include "client/cli/commands.h"
#include "client/disk/paths.h"

static const char bash_script[] = {
#include "completion_bash.inc"
    '\0'};

static const char zsh_script[] = {
#include "completion_zsh.inc"
    '\0'};

static void explain(void)
{
    puts("\nThe script completes both tensorwell and tensorwelld: commands, options, keys, their\n"
         "values and paths. Put one of these lines in ~/.bashrc or ~/.zshrc:\n"
         "  source <(tensorwell completion bash)\n"
         "  source <(tensorwell completion zsh)");
}

static int run(const struct command *command, int argc, char **argv)
{
    struct engine_options unused = {0}; /* every command takes these */
    const struct flag flags[] = {ENGINE_FLAGS(unused), {0}};
    const int first = command_flags(command, flags, argc, argv);
    const char *shell = argc - first == 1 ? argv[first] : "";
    const bool is_bash = strcmp(shell, "bash") == 0;
    struct error error;
    if (!is_bash && strcmp(shell, "zsh") != 0) {
        fail(&error, STATUS_INVALID, "completion needs bash or zsh; see --help");
        return report(&error);
    }
    if (fputs(is_bash ? bash_script : zsh_script, stdout) == EOF || fflush(stdout) != 0) {
        fail_write("standard output", &error);
        return report(&error);
    }
    return EXIT_SUCCESS;
}

const struct command completion_command = {
    .name = "completion",
    .arguments = "bash|zsh",
    .summary = "Print the script with which a shell completes both programs",
    .explain = explain,
    .run = run,
};
