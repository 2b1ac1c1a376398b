/* tensorwell checkpoint */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/checkpoint_files.h"
#include "client/cli/commands.h"
#include "client/cli/destination.h"
#include "client/cli/extension.h"
#include "client/cli/input.h"
#include "client/cli/loader.h"
#include "client/cli/local_engine.h"
#include "proto/folders/checkpoint.h"

static void explain(void)
{
    puts("\nMANIFEST names the tensors, as in:\n"
         "  {\"defaults\": {\"dtype\": \"bf16\", \"dist\": \"normal\", \"stddev\": 0.02},\n"
         "   \"rules\": [{\"match\": \"*norm.weight\", \"dist\": \"constant\", \"value\": 1}],\n"
         "   \"tensors\": {\"embed.weight\": {\"shape\": [32000, 512]}, \"norm.weight\": "
         "{\"shape\": [512]}}}\n"
         "\nA folder after -o stands for model.safetensors in it. The files of an older\n"
         "checkpoint of the same stem are replaced or removed, once the new ones are whole.\n"
         "--shard-size outranks the manifest's shard_size, and 0 means one file, as a pipe does.");
    explain_manifest();
    puts("\nExamples:\n"
         "  tensorwell checkpoint llama.json -o model.safetensors\n"
         "  tensorwell checkpoint rules.json --like real/model.safetensors.index.json \\\n"
         "      --shard-size 5GiB -o dummy/model.safetensors");
}

static bool write_checkpoint(const struct checkpoint_place *place, struct manifest *manifest,
                             uint64_t shard_bytes, struct engine *engine, struct error *error)
{
    const struct text stem = text_of(place->is_sharded ? place->stem : "model");
    struct folder *folder = checkpoint_folder(manifest, stem, shard_bytes, error);
    const bool ok = folder && checkpoint_write(place, folder, engine, error);
    folder_destroy(folder);
    if (ok)
        warn_of_extension(place->path, FORMAT_SAFETENSORS, "name it .safetensors");
    return ok;
}

static bool load(struct manifest *manifest, const char *path, const char *like, struct error *error)
{
    if (like && strcmp(like, "-") == 0 && strcmp(path, "-") == 0)
        return fail(error, STATUS_INVALID, "MANIFEST and --like cannot both be standard input");
    /* A model in the manifest's place stands for an empty manifest with --like. */
    if (!like && format_of_path(path) == FORMAT_SAFETENSORS && !is_folder(path)) {
        like = path;
        path = NULL;
    }
    struct loader loader;
    const bool ok =
        loader_open(&loader, path, error) && loader_load(&loader, like, manifest, error);
    loader_close(&loader);
    return ok;
}

static bool check_usage(int count, const char *path, uint64_t shard_bytes, struct error *error)
{
    if (count != 1)
        return fail(error, STATUS_INVALID, "checkpoint needs one MANIFEST; see --help");
    const bool to_stdout = !path || strcmp(path, "-") == 0;
    if (to_stdout && (shard_bytes > 0 || isatty(STDOUT_FILENO)))
        return fail(error, STATUS_INVALID, "say where to write, as in -o model.safetensors");
    return true;
}

/* --shard-size outranks the manifest, even as 0. */
struct shard_choice {
    bool is_given;
    uint64_t bytes;
};

static bool flag_shard_size(void *target, const char *value, struct error *error)
{
    struct shard_choice *choice = target;
    choice->is_given = true;
    return flag_bytes(&choice->bytes, value, error);
}

/* A pipe or a device takes the manifest's shards as the one file that it can hold. */
static bool follow_manifest(struct checkpoint_place *place, const char *output,
                            const struct manifest *manifest, struct shard_choice *shards,
                            struct error *error)
{
    if (shards->is_given || manifest->shard_bytes == 0 || !place->can_hold_shards)
        return true;
    shards->bytes = manifest->shard_bytes;
    return checkpoint_place_find(place, output, true, error);
}

static int run(const struct command *command, int argc, char **argv)
{
    static struct engine engine;
    struct engine_options options = {0};
    const char *path = NULL, *like = NULL;
    struct shard_choice shards = {0};
    const struct flag flags[] = {
        {.name = "output",
         .letter = 'o',
         .argument = "FILE",
         .help = "write here, whole or not at all",
         .set = flag_text,
         .target = &path},
        {.name = "like",
         .argument = "FILE",
         .help = "take the tensors from this safetensors file's header, or index",
         .set = flag_text,
         .target = &like},
        {.name = "shard-size",
         .argument = "N",
         .help = "write shards of at most this much data, such as 5GB or 1.5GiB, and their index",
         .set = flag_shard_size,
         .target = &shards},
        ENGINE_FLAGS(options),
        {0},
    };
    const int first = command_flags(command, flags, argc, argv);
    struct manifest manifest = {0};
    struct checkpoint_place place;
    struct error error;
    /* The devices are checked first: a later shard must not be the first to find one absent. */
    const bool ok = check_usage(argc - first, path, shards.bytes, &error) &&
                    checkpoint_place_find(&place, path, shards.bytes > 0, &error) &&
                    load(&manifest, argv[first], like, &error) &&
                    follow_manifest(&place, path, &manifest, &shards, &error) &&
                    open_engine_for(&engine, options, manifest.bytes, &error) &&
                    manifest_check_devices(&manifest, &engine, &error) &&
                    write_checkpoint(&place, &manifest, shards.bytes, &engine, &error);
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
