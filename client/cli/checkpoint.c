/* tensorwell checkpoint */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/commands.h"
#include "client/disk/input.h"
#include "client/disk/loader.h"
#include "client/disk/writer/writer.h"
#include "proto/folders/checkpoint.h"

#define EXTENSION ".safetensors"
#define INDEX_EXTENSION ".safetensors.index.json"

/* --shard-size outranks the manifest, even as 0. */
struct shard_choice {
    bool is_given;
    uint64_t bytes;
};

struct checkpoint_options {
    const char *output, *like;
    struct shard_choice shards;
    bool has_format;
    struct write_options writing;
    struct engine_options engine;
};

static void explain(void)
{
    puts("\nMANIFEST names the tensors, as in:\n"
         "  {\"defaults\": {\"dtype\": \"bf16\", \"dist\": \"normal\", \"stddev\": 0.02},\n"
         "   \"rules\": [{\"match\": \"*norm.weight\", \"dist\": \"constant\", \"value\": 1}],\n"
         "   \"tensors\": {\"embed.weight\": {\"shape\": [32000, 512]}, \"norm.weight\": "
         "{\"shape\": [512]}}}\n"
         "\nA folder after -o stands for model.safetensors in it. A checkpoint of the same\n"
         "stem that Tensorwell wrote is replaced once the new one is whole. Others need --force.\n"
         "--shard-size outranks the manifest's shard_size, and 0 means one file, as a pipe does.");
    explain_manifest();
    puts("\nExamples:\n"
         "  tensorwell checkpoint llama.json -o model.safetensors\n"
         "  tensorwell checkpoint rules.json --like real/model.safetensors.index.json \\\n"
         "      --shard-size 5GiB -o dummy/model.safetensors");
}

static bool write_single(const struct destination *destination, struct manifest *manifest,
                         const struct checkpoint_options *options, struct engine *engine,
                         struct error *error)
{
    struct folder *folder = checkpoint_folder(manifest, text_of("model"), 0, error);
    struct folder_entry file;
    if (!folder)
        return false;
    const struct write_job job = {
        .options = options->writing,
        .producer = {.folder = folder, .engine = engine},
        .manifest = manifest_hash(folder),
    };
    const bool ok =
        folder_stat(folder, 0, &file, error) && save(destination, job, &file.size, error);
    folder_destroy(folder);
    return ok;
}

/* The shards take their folder and their stem from `path`. */
static bool write_shards(const char *path, struct manifest *manifest,
                         const struct checkpoint_options *options, struct engine *engine,
                         struct error *error)
{
    const struct path directory = path_beside(path, "");
    struct text stem = text_of(basename(path));
    if (!text_take_suffix(&stem, INDEX_EXTENSION))
        text_take_suffix(&stem, EXTENSION);
    if (stem.length == 0)
        stem = text_of("model");
    struct folder *folder = checkpoint_folder(manifest, stem, options->shards.bytes, error);
    if (!folder)
        return false;
    struct write_job job = {
        .tree = {.folder = folder, .name = directory.text},
        .scope = SCOPE_CHECKPOINT,
        .options = options->writing,
        .manifest = manifest_hash(folder),
        .engine = engine,
    };
    const bool ok =
        node_files((struct node){0}, folder, &job.tree.files, error) && writer_run(&job, error);
    folder_destroy(folder);
    return ok;
}

static bool load(struct manifest *manifest, const char *path, const char *like, struct error *error)
{
    if (is_dash(like) && is_dash(path))
        return fail(error, STATUS_INVALID, "MANIFEST and --like cannot both be standard input");
    /* A model in the manifest's place stands for an empty manifest with --like. */
    if (!like && format_of_path(path) == FORMAT_SAFETENSORS && !is_folder(path)) {
        like = path;
        path = NULL;
    }
    struct loader loader;
    const bool ok = loader_open(&loader, path, error) &&
                    inputs_add_manifest(path, loader.resolver.rules.subfolders, error) &&
                    inputs_add(like, error) && loader_load(&loader, like, manifest, error);
    loader_close(&loader);
    return ok;
}

static bool check_usage(int count, const struct checkpoint_options *options, struct error *error)
{
    if (count != 1)
        return fail(error, STATUS_INVALID, "checkpoint needs one MANIFEST; see --help");
    if (is_dash(options->output) && (options->shards.bytes > 0 || isatty(STDOUT_FILENO)))
        return fail(error, STATUS_INVALID, "say where to write, as in -o model.safetensors");
    return true;
}

static bool flag_shard_size(void *target, const char *value, struct error *error)
{
    struct shard_choice *choice = target;
    choice->is_given = true;
    return flag_bytes(&choice->bytes, value, error);
}

static bool flag_format(void *target, const char *value, struct error *error)
{
    *(bool *)target = true;
    return text_is(text_trim(text_of(value)), "safetensors") ||
           fail(error, STATUS_INVALID, "a checkpoint is always safetensors");
}

/* A folder stands for model.safetensors in it. */
static bool find_path(char path[PATH_MAX], const char *output, struct error *error)
{
    const char *name = "";
    if (*basename(output) == '\0')
        name = "model" EXTENSION;
    else if (is_folder(output))
        name = "/model" EXTENSION;
    if (snprintf(path, PATH_MAX, "%s%s", output, name) < PATH_MAX)
        return true;
    errno = ENAMETOOLONG;
    return fail_write(output, error);
}

/* A link is followed only if -o names the link itself, and not its folder. */
static bool find_destination(struct destination *destination, const char *path, const char *output,
                             struct error *error)
{
    if (strcmp(path, output) == 0)
        return destination_find(destination, path, error);
    *destination = (struct destination){.kind = DESTINATION_FILE, .name = path};
    snprintf(destination->path, sizeof destination->path, "%s", path);
    return true;
}

/* A pipe or a device takes the manifest's shards as a single file. */
static bool write_checkpoint(const struct destination *destination, struct manifest *manifest,
                             struct checkpoint_options *options, struct engine *engine,
                             struct error *error)
{
    const bool is_file = destination->kind == DESTINATION_FILE;
    if (!options->shards.is_given && is_file)
        options->shards.bytes = manifest->shard_bytes;
    const bool is_sharded = options->shards.bytes > 0;
    if (is_sharded && !is_file)
        return fail(error, STATUS_INVALID,
                    "shards cannot go to %s; say where to write, as in -o model.safetensors",
                    destination->name);
    struct text name = text_of(destination->name);
    const bool names_index = is_sharded && text_take_suffix(&name, INDEX_EXTENSION);
    if (is_file && !options->has_format && !names_index &&
        !check_extension(destination->name, FORMAT_SAFETENSORS, "--format=", error))
        return false;
    if (is_sharded)
        return write_shards(destination->name, manifest, options, engine, error);
    return write_single(destination, manifest, options, engine, error);
}

static int run(const struct command *command, int argc, char **argv)
{
    static struct engine engine;
    struct checkpoint_options options = {.output = "-"};
    const struct flag flags[] = {
        {.name = "output",
         .letter = 'o',
         .argument = "FILE",
         .help = "write here, whole or not at all",
         .set = flag_text,
         .target = &options.output},
        {.name = "like",
         .argument = "FILE",
         .help = "take the tensors from this safetensors file's header, or index",
         .set = flag_text,
         .target = &options.like},
        {.name = "shard-size",
         .argument = "N",
         .help = "write shards of at most this much data, such as 5GB or 1.5GiB, and their index",
         .set = flag_shard_size,
         .target = &options.shards},
        {.name = "format",
         .argument = "safetensors",
         .help = "allow a name that stands for another format, such as x.bin",
         .set = flag_format,
         .target = &options.has_format},
        WRITE_FLAGS(options.writing),
        ENGINE_FLAGS(options.engine),
        {0},
    };
    const int first = command_flags(command, flags, argc, argv);
    struct manifest manifest = {0};
    char path[PATH_MAX];
    struct destination destination;
    struct error error;
    /* The devices are checked first: a later shard must not be the first to miss one. */
    const bool ok = check_usage(argc - first, &options, &error) &&
                    find_path(path, options.output, &error) &&
                    find_destination(&destination, path, options.output, &error) &&
                    load(&manifest, argv[first], options.like, &error) &&
                    open_local_engine(&engine, options.engine, &error) &&
                    manifest_check_devices(&manifest, &engine, &error) &&
                    write_checkpoint(&destination, &manifest, &options, &engine, &error);
    engine_close(&engine);
    manifest_free(&manifest);
    return ok ? EXIT_SUCCESS : report(&error);
}

const struct command checkpoint_command = {
    .name = "checkpoint",
    .arguments = "MANIFEST -o FILE",
    .summary = "Make many tensors, as safetensors",
    .explain = explain,
    .run = run,
};
