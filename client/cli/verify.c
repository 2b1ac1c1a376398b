/* tensorwell verify */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/commands.h"
#include "client/disk/paths.h"
#include "client/verify/check.h"
#include "proto/program/completion.h"

#define EXIT_DIFFERS 1

static void explain(void)
{
    puts("\nFILE is raw bytes, npy or safetensors; - is standard input. The last two supply their "
         "own\n"
         "shape and dtype. With --manifest, give a safetensors file, several shards or\n"
         "their index; or a folder that `write` made, whose files are compared byte for byte.\n"
         "The exit status is 0 if equal, 1 if not, and 2 if it could not be checked.");
    explain_keys();
    explain_manifest();
    puts("\nExamples:\n"
         "  tensorwell verify x.npy dist=normal seed=42\n"
         "  ssh node7 cat /data/x.bin | tensorwell verify - shape=1e9 dtype=uint8 dist=bits\n"
         "  tensorwell verify model.safetensors.index.json --manifest llama.json --json\n"
         "  tensorwell verify /data/images --manifest images.json --node 0/4");
}

static bool set_bound(double *bound, const char *value, struct error *error)
{
    char *end = NULL;
    *bound = strtod(value, &end);
    if (end == value || *end || !isfinite(*bound) || *bound < 0)
        return fail(error, STATUS_INVALID, QUOTED " is not a finite number from 0 up",
                    QUOTE(text_of(value)));
    return true;
}

static bool flag_atol(void *target, const char *value, struct error *error)
{
    struct tolerance *tolerance = target;
    tolerance->is_set = true;
    return set_bound(&tolerance->absolute, value, error);
}

static bool flag_rtol(void *target, const char *value, struct error *error)
{
    struct tolerance *tolerance = target;
    tolerance->is_set = true;
    return set_bound(&tolerance->relative, value, error);
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static bool verify_set(struct check *check, int count, char **paths, struct error *error)
{
    int piped_files = 0;
    for (int k = 0; k < count; k++) {
        if (k > 0 && strchr(paths[k], '=') && !exists(paths[k]))
            return fail(error, STATUS_INVALID,
                        "--manifest takes the place of keys; put them in it");
        if (k > 0 && (is_folder(paths[0]) || is_folder(paths[k])))
            return fail(error, STATUS_INVALID, "a folder must be given alone, without other files");
        piped_files += is_dash(paths[k]);
    }
    if (piped_files > 0 && is_dash(check->manifest_path))
        return fail(error, STATUS_INVALID, "FILE and --manifest cannot both be standard input");
    if (piped_files + is_dash(check->manifest_path) + is_dash(check->like_path) > 1)
        return fail(error, STATUS_INVALID, "only one file can be standard input");
    return check_set(check, (size_t)count, paths, error);
}

static bool verify(struct check *check, int count, char **arguments, struct error *error)
{
    if (count == 0)
        return fail(error, STATUS_INVALID, "verify needs a FILE; see --help");
    if (is_folder(arguments[0]) && !check->manifest_path)
        return fail(error, STATUS_INVALID, "cannot read %.400s: %s; a folder needs --manifest",
                    arguments[0], strerror(EISDIR));
    if (check->findings.is_folder)
        return check_folder(check, arguments[0], error);
    /* The path may be a folder that was never written. Say so before a dataset is refused. */
    if (count == 1 && check->manifest_path && !is_dash(arguments[0]) && !exists(arguments[0]))
        return fail_read(arguments[0], error);
    if (check->node.count > 0)
        return fail(error, STATUS_INVALID, "--node needs a folder and --manifest");
    if (check->manifest_path || check->like_path)
        return verify_set(check, count, arguments, error);
    if (check->is_shard)
        return fail(error, STATUS_INVALID, "--shard needs --manifest");
    if (decode_arguments(&check->request, count - 1, arguments + 1, arguments[0], error))
        return check_spec(check, arguments[0], error);
    if (exists(arguments[1]))
        fail(error, STATUS_INVALID, "several files need --manifest; a spec describes only one");
    return false;
}

static bool asks_for_json(const char *argument)
{
    return strcmp(argument, "--json") == 0;
}

static bool any_argument(bool (*matches)(const char *argument), int argc, char **argv)
{
    for (int k = 1; k < argc; k++)
        if (matches(argv[k]))
            return true;
    return false;
}

static int run(const struct command *command, int argc, char **argv)
{
    static struct check check;
    struct engine_options options = {0};
    /* Known before the options are read, since a mistake in them gets its document too. */
    bool as_json = any_argument(asks_for_json, argc, argv);
    const struct flag flags[] = {
        {.name = "manifest",
         .argument = "FILE",
         .help = "check a folder or a safetensors file against this, not a spec",
         .set = flag_text,
         .target = &check.manifest_path},
        NODE_FLAG(check.node),
        {.name = "like",
         .argument = "FILE",
         .help = "take the tensors from this file or index, as checkpoint did",
         .set = flag_text,
         .target = &check.like_path},
        {.name = "shard",
         .help = "the file holds only some of the manifest's tensors",
         .set = flag_switch,
         .target = &check.is_shard},
        {.name = "atol",
         .argument = "X",
         .help = "allow a difference of this much",
         .set = flag_atol,
         .target = &check.tolerance},
        {.name = "rtol",
         .argument = "X",
         .help = "allow this fraction of the expected value besides",
         .set = flag_rtol,
         .target = &check.tolerance},
        {.name = "json",
         .help = "print the outcome as one JSON document",
         .set = flag_switch,
         .target = &as_json},
        ENGINE_FLAGS(options),
        {0},
    };
    struct error error;
    int first = 0;
    bool ok = true;
    if (as_json && !any_argument(asks_for_help, argc, argv) && !asks_to_complete(argc, argv))
        ok = command_parse(flags, argc, argv, &first, &error);
    else
        first = command_flags(command, flags, argc, argv);
    check.findings.style = as_json ? &json_style : &text_style;
    check.findings.is_folder =
        ok && argc - first == 1 && check.manifest_path && is_folder(argv[first]);
    ok = ok && open_local_engine(&check.engine, options, &error) &&
         verify(&check, argc - first, argv + first, &error);
    engine_close(&check.engine);
    check.findings.style->finish(&check.findings, ok ? NULL : &error);
    /* A reader that has left, as `head` does, still gets the verdict from the exit code. */
    if (ok && (fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE)
        ok = fail_write("the report", &error);
    if (!ok) {
        report(&error);
        return EXIT_USAGE;
    }
    return findings_differ(&check.findings) ? EXIT_DIFFERS : EXIT_SUCCESS;
}

const struct command verify_command = {
    .name = "verify",
    .arguments = "FILE KEY=VALUE...",
    .summary = "Check a file or a folder against its spec or manifest",
    .explain = explain,
    .run = run,
};
