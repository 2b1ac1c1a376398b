/* tensorwell: chooses the command. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/commands.h"
#include "proto/program/completion.h"
#include "proto/program/environment.h"
#include "proto/program/log.h"
#include "proto/program/modes.h"
#include "proto/spec/nearest.h"

static const struct command *const commands[] = {
    &get_command,   &verify_command, &checkpoint_command, &ls_command,
    &write_command, &mount_command,  &bench_command,      &completion_command};

static void usage(FILE *out)
{
    fputs("Usage: tensorwell COMMAND ...\n"
          "       tensorwell --help | --version\n"
          "Make reproducible random tensors. They are not for secrets.\n"
          "\nCommands:\n",
          out);
    for (size_t k = 0; k < COUNT_OF(commands); k++)
        fprintf(out, "  %-12s%s\n", commands[k]->name, commands[k]->summary);
    fputs("\nExamples:\n"
          "  tensorwell get shape=4,4 dist=normal seed=42\n"
          "  tensorwell get shape=4096,4096 dtype=bf16 dist=normal -o x.safetensors\n"
          "  tensorwell verify x.safetensors dist=normal\n"
          "  tensorwell write images.json -o /data/images\n"
          "\nFor a command's options: tensorwell COMMAND --help\n"
          "For the keys, distributions and types: tensorwell get --help\n"
          "For manifests: tensorwell write --help\n"
          "For variables such as TENSORWELL_TOKEN: man tensorwell\n"
          "For Tab completion: source <(tensorwell completion bash), or zsh\n",
          out);
}

static int refuse_command(const char *name)
{
    struct nearest nearest = {.word = text_of(name)};
    struct error error;
    if (strcmp(name, "umount") == 0 || strcmp(name, "unmount") == 0) {
        fail(&error, STATUS_INVALID, "'%s' is not a command; use fusermount3 -u DIR", name);
        return report(&error);
    }
    for (size_t k = 0; k < COUNT_OF(commands); k++)
        nearest_add(&nearest, commands[k]->name, NULL);
    nearest_add(&nearest, "--help", NULL);
    nearest_add(&nearest, "--version", NULL);
    fail(&error, STATUS_INVALID, QUOTED " is not a command", QUOTE(nearest.word));
    error_suggest(&error, &nearest, "use one of");
    return report(&error);
}

/* NULL if there is none of that name. */
static const struct command *find_command(const char *name)
{
    for (size_t k = 0; k < COUNT_OF(commands); k++)
        if (strcmp(name, commands[k]->name) == 0)
            return commands[k];
    return NULL;
}

static int complete(int argc, char **argv)
{
    char *word = argv[2];
    if (argc > 3) {
        /* Only a command's run has its flags, so it gets `COMMAND --complete WORD...`. */
        const struct command *command = find_command(word);
        argv[2] = argv[1];
        argv[1] = word;
        return command ? command->run(command, argc - 1, argv + 1) : EXIT_SUCCESS;
    }
    completion_begin("words", word, word);
    for (size_t k = 0; k < COUNT_OF(commands); k++)
        completion_offer(word, commands[k]->name, commands[k]->summary);
    if (*word == '-') {
        completion_offer(word, "--help", "show the help");
        completion_offer(word, "--version", "show the version");
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    reset_process_modes();
    /* A closed pipe or a file size limit shows as an error from write. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    environment_warnings(&warning_log);
    if (argc < 2) {
        usage(stderr);
        return EXIT_USAGE;
    }
    if (asks_to_complete(argc, argv))
        return complete(argc, argv);
    const struct command *command = find_command(argv[1]);
    if (command)
        return command->run(command, argc - 1, argv + 1);
    if (asks_for_help(argv[1]) || strcmp(argv[1], "help") == 0)
        usage(stdout);
    else if (strcmp(argv[1], "--version") == 0)
        puts("tensorwell " TENSORWELL_VERSION);
    else
        return refuse_command(argv[1]);
    return EXIT_SUCCESS;
}
