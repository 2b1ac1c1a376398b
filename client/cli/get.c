/* tensorwell get */
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/commands.h"
#include "client/cli/origin.h"
#include "client/disk/input.h"
#include "client/disk/writer/writer.h"

static void explain(void)
{
    puts("\nFILE's extension picks the format: .npy, .safetensors, .json, .pb, or else raw bytes.\n"
         "That of another format, such as .pt or .csv, needs format=.\n"
         "Without -o, a pipe gets raw bytes and a terminal a preview.");
    explain_keys();
    puts("\nExamples:\n"
         "  tensorwell get shape=4,4 dist=normal seed=42\n"
         "  tensorwell get shape=4096,4096 dtype=bf16 dist=normal stddev=0.02 -o w.safetensors\n"
         "  tensorwell get shape=1e6,1e6 slice=-2:,-2: format=json\n"
         "  tensorwell get shape=1e9 name=keys --server http://127.0.0.1:7470 -o keys.npy\n"
         "  tensorwell get shape=8,512 dist=randint high=32000 | sha256sum");
}

static bool read_origin(void *context, consumer_fn *consume, void *consumer, struct error *error)
{
    return origin_read(context, 0, TW_TO_END, consume, consumer, error);
}

static bool save_tensor(struct origin *origin, const char *path, struct write_options options,
                        struct error *error)
{
    const struct request *request = &origin->request;
    const struct write_job job = {.options = options,
                                  .producer = {.run = read_origin, .context = origin}};
    struct destination destination;
    if (!destination_find(&destination, path, error))
        return false;
    if (destination.kind == DESTINATION_FILE && !request_has(request, KEY_FORMAT) &&
        !check_extension(path, request->format, "format=", error))
        return false;
    if (destination_is_on_disk(&destination) && !origin_measure(origin, error))
        return false;
    return inputs_add(origin->token_file, error) &&
           save(&destination, job, &origin->info.bytes, error);
}

static int run(const struct command *command, int argc, char **argv)
{
    static struct origin origin;
    struct request *request = &origin.request;
    const char *path = NULL;
    struct write_options writing = {0};
    const struct flag flags[] = {
        {.name = "output",
         .letter = 'o',
         .argument = "FILE",
         .help = "write here, whole or not at all",
         .set = flag_text,
         .target = &path},
        WRITE_FLAGS(writing),
        ORIGIN_FLAGS(origin),
        {0},
    };
    const int first = command_flags(command, flags, argc, argv);
    struct error error;
    if (!decode_arguments(request, argc - first, argv + first, path, &error))
        return report(&error);
    if (!request_has(request, KEY_FORMAT) && format_of_path(path) != FORMAT_COUNT)
        request->format = format_of_path(path);
    const bool previews = !path && isatty(STDOUT_FILENO) && request->format != FORMAT_JSON;
    if (previews) {
        if (request->format == FORMAT_SAFETENSORS)
            request->name_is_label = true;
        request->format = FORMAT_RAW;
        request->spec.column_major = false;
    }
    bool ok = origin_open(&origin, &error);
    if (ok && previews)
        ok = preview(&origin, &error);
    else if (ok)
        ok = save_tensor(&origin, path, writing, &error);
    origin_close(&origin);
    return ok ? EXIT_SUCCESS : report(&error);
}

const struct command get_command = {
    .name = "get",
    .arguments = "KEY=VALUE...",
    .summary = "Make a tensor",
    .explain = explain,
    .run = run,
};
