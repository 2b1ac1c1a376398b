/* The commands of `tensorwell`, and what they share: arguments, help and error reports. */
#pragma once

#include "kernels/engine/engine.h"
#include "proto/program/flags.h"
#include "proto/spec/request.h"

#define EXIT_USAGE 2
#define VARIABLE_PREFIX "TENSORWELL_"

struct command {
    const char *name, *summary;
    const char *arguments; /* their placeholders, for the help and for completion */
    void (*explain)(void); /* prints the rest of its help */
    /* argv[0] is the command's name. Returns the exit status. */
    int (*run)(const struct command *command, int argc, char **argv);
};

extern const struct command get_command, verify_command, checkpoint_command, ls_command,
    write_command, mount_command, bench_command, completion_command;

bool asks_for_help(const char *argument);
/* Reads the engine's variables, and then the options, as flags_parse does. */
bool command_parse(const struct flag *flags, int argc, char **argv, int *first_argument,
                   struct error *error);
/* The same, but it returns the index of the first other argument, and exits on --help,
 * --complete or an error. */
int command_flags(const struct command *command, const struct flag *flags, int argc, char **argv);
/* Adds arguments, each KEY=VALUE, a query or a URL, to a request. `path` is the tensor's file, or
 * NULL. */
bool decode_arguments(struct request *request, int count, char **arguments, const char *path,
                      struct error *error);
/* Refuses a name whose extension promises another format than `written`. The error suggests
 * `option`, such as "format=". */
bool check_extension(const char *path, enum format written, const char *option,
                     struct error *error);
/* Opens the engine in this process, with its log on standard error. */
bool open_local_engine(struct engine *engine, struct engine_options options, struct error *error);
/* Prints the error, and returns EXIT_USAGE if the user's input is at fault, else EXIT_FAILURE. */
int report(const struct error *error);
/* Lists the keys of a spec. */
void explain_keys(void);
/* Lists the members of a manifest. */
void explain_manifest(void);
