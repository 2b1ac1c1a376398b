#include "client/cli/commands.h"

#include <stdlib.h>
#include <string.h>

#include "client/disk/paths.h"
#include "kernels/core/generator.h"
#include "proto/program/completion.h"
#include "proto/program/log.h"
#include "proto/spec/form.h"

bool asks_for_help(const char *argument)
{
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

bool command_parse(const struct flag *flags, int argc, char **argv, int *first_argument,
                   struct error *error)
{
    for (const struct flag *flag = flags; flag->name; flag++) {
        const bool is_engine_flag =
            flag->set == flag_devices || flag->set == flag_isa || flag->set == flag_threads;
        if (is_engine_flag &&
            !flags_from_environment((const struct flag[]){*flag, {0}}, VARIABLE_PREFIX, error))
            return false;
    }
    return flags_parse(flags, argc, argv, first_argument, error);
}

int command_flags(const struct command *command, const struct flag *flags, int argc, char **argv)
{
    if (asks_to_complete(argc, argv)) {
        complete_arguments(flags, command->arguments, argc, argv);
        exit(EXIT_SUCCESS);
    }
    for (int k = 1; k < argc; k++) {
        if (!asks_for_help(argv[k]))
            continue;
        printf("Usage: tensorwell %s %s [OPTION]...\n%s.\n\nOptions:\n", command->name,
               command->arguments, command->summary);
        flags_print(flags, stdout);
        command->explain();
        exit(EXIT_SUCCESS);
    }
    struct error error;
    int first_argument = 0;
    if (!command_parse(flags, argc, argv, &first_argument, &error))
        exit(report(&error));
    return first_argument;
}

bool open_local_engine(struct engine *engine, struct engine_options options, struct error *error)
{
    options.log = standard_error_log;
    return engine_open(engine, &options, error);
}

int report(const struct error *error)
{
    log_message(&standard_error_log, "%s", error->detail);
    return error->status < STATUS_INTERNAL ? EXIT_USAGE : EXIT_FAILURE;
}

static void print_in_rows(const char *name, size_t index, size_t names_per_row)
{
    if (index % names_per_row == 0)
        printf("\n ");
    printf(" %s", name);
}

void explain_keys(void)
{
    puts("\nA tensor's URL or query string may stand for its keys. Its host is never contacted.");
    puts("\nKeys, with their defaults:");
    for (enum key key = 0; key < KEY_COUNT; key++)
        printf("  %-16s%s\n", key_info(key)->name, key_info(key)->help);
    printf("\nDistributions:");
    for (size_t k = 0; k < DIST_COUNT; k++)
        print_in_rows(dists[k].name, k, 7);
    printf("\n\nGenerators:");
    for (size_t k = 0; generators[k]; k++)
        print_in_rows(generators[k]->name, k, 5);
    printf("\n\nTypes:");
    for (size_t k = 0; k < DTYPE_COUNT; k++)
        print_in_rows(dtypes[k].name, k, 6);
    putchar('\n');
}

void explain_manifest(void)
{
    puts("\nA manifest is a JSON file, or - for standard input, or a recipe: a folder with a\n"
         "manifest.json, such as `python -m tensorwell.model` writes for a dummy model.\n"
         "Its keys are those of `tensorwell get --help`.\n"
         "\nMembers of a manifest:\n"
         "  tensors         each tensor's keys, by name; in a dataset, those of one sample\n"
         "  source          in a tensor: the name to take its stream from, in place of its own\n"
         "  stored          in a tensor: another dtype or shape to declare for the same bytes\n"
         "  transposed      in a tensor: true to store it with its last two axes swapped\n"
         "  encode          in a field of tar or parquet: jpeg, for a JPEG of each sample\n"
         "  bytes           in a field: about how large each JPEG is (0.6 bytes a pixel)\n"
         "  min_length      in a field of tar or parquet: the first axis varies from this to its "
         "extent\n"
         "  defaults        keys for every tensor\n"
         "  rules           a list of keys for some tensors; the first that matches counts\n"
         "  match           in a rule: a glob over the tensor's name\n"
         "  match_dtype     in a rule: a glob over the tensor's dtype\n"
         "  shard_size      the most data in one file of a checkpoint, such as 5GB\n"
         "  metadata        strings for the header of each safetensors file\n"
         "  include         in a recipe: a list of subfolders whose files belong to it too\n"
         "  description     for readers; it is ignored\n"
         "  $schema         for editors; it is ignored\n"
         "  dataset         makes it a dataset, in place of a checkpoint\n"
         "  samples         in dataset: how many there are\n"
         "  per_file        in dataset: how many go in each file\n"
         "  format          in dataset: tar, parquet, safetensors, npy or raw");
}

/* Extensions of formats that are not ours. Others, such as .dat or .f32, promise nothing. */
static const char foreign[] = "arrow avro bz2 ckpt csv dcm engine feather fits flac ggml gguf gz "
                              "h5 hdf5 ipc joblib jpeg jpg jsonl keras mat mlx msgpack mtx nc nii "
                              "npz onnx orc parquet pickle pkl png pq pt pth tar tflite "
                              "tfrecord tgz tif tiff tsv wav xlsx xml xz yaml yml zarr zip zst";

/* `path` may be NULL. */
static bool extension_misleads(const char *path, enum format written)
{
    const char *dot = path ? strrchr(basename(path), '.') : NULL;
    if (!dot || !dot[1])
        return false;
    const struct text extension = text_of(dot + 1);
    if (format_of_path(path) != FORMAT_COUNT)
        return format_of_path(path) != written;
    if (text_is(extension, "txt"))
        return written != FORMAT_JSON;
    if (text_names(extension, "safetensor", "sft st"))
        return written != FORMAT_SAFETENSORS;
    return text_names(extension, "numpy", foreign);
}

bool check_extension(const char *path, enum format written, const char *option, struct error *error)
{
    if (!extension_misleads(path, written))
        return true;
    return fail(error, STATUS_INVALID,
                "%.300s would get %s, which is not what %.20s stands for; name it %s, or give %s%s "
                "to write it all the same",
                path, written == FORMAT_RAW ? "raw bytes" : formats[written].name,
                strrchr(path, '.'),
                written == FORMAT_SAFETENSORS ? ".safetensors"
                                              : ".npy, .safetensors, .json, .pb or, for raw, .bin",
                option, formats[written].name);
}

static void warn_of_query_in_name(const char *argument)
{
    struct text rest = text_of(argument), pair;
    text_split(&rest, "&", &pair);
    while (text_split(&rest, "&", &pair)) {
        struct text name;
        enum key key = 0;
        struct error ignored;
        text_split(&pair, "=", &name);
        if (pair.data && key_find(name, &key, &ignored)) {
            log_message(&warning_log,
                        "name: all that follows name= is the name, &%s= too; to give a query, "
                        "put ? before it",
                        key_info(key)->name);
            return;
        }
    }
}

bool decode_arguments(struct request *request, int count, char **arguments, const char *path,
                      struct error *error)
{
    bool has_url = false;
    for (int k = 0; k < count; k++) {
        if (!is_whole_spec(text_of(arguments[k])))
            continue;
        if (!decode_form(request, text_of(arguments[k]), error))
            return false;
        has_url = has_url || strstr(arguments[k], "/tensor?");
    }
    /* The name in a safetensors file's URL may be only its label, whatever format is asked for. */
    request->name_is_label = request->format == FORMAT_SAFETENSORS;
    /* Every canonical URL has a format, so that key alone may be given again beside a URL. */
    const key_set given_format = request->given & KEY_BIT(KEY_FORMAT);
    request->given &= ~given_format;
    for (int k = 0; k < count; k++) {
        if (is_whole_spec(text_of(arguments[k])))
            continue;
        if (!decode_pair(request, text_of(arguments[k]), error))
            return false;
        warn_of_query_in_name(arguments[k]);
    }
    /* A URL's format does not outrank the extension of x.npy, or count as a choice for x.pt. But
     * x.bin may hold any format. */
    const enum format named = format_of_path(path);
    if (named == FORMAT_RAW ||
        (named == FORMAT_COUNT && !(has_url && extension_misleads(path, request->format))))
        request->given |= given_format;
    return true;
}
