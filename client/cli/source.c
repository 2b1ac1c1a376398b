#include "client/cli/source.h"

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/commands.h"
#include "client/cli/local_engine.h"
#include "proto/formats/tensor_file.h"
#include "proto/program/log.h"
#include "proto/program/token.h"
#include "proto/spec/canonical.h"
#include "proto/spec/warnings.h"

/* The variables may be meant for other commands, so only what the flags have changed counts. */
static bool has_engine_flags(const struct engine_options *options)
{
    struct engine_options preset = {0};
    struct error ignored;
    flags_from_environment((const struct flag[]){ENGINE_FLAGS(preset), {0}}, VARIABLE_PREFIX,
                           &ignored);
    return options->isa != preset.isa || options->threads != preset.threads ||
           options->devices.kind != preset.devices.kind ||
           options->devices.count != preset.devices.count;
}

static bool open_local(struct source *source, struct error *error)
{
    const struct plan *plan = &source->plan;
    if (source->token_file)
        return fail(error, STATUS_INVALID, "--token-file needs --server");
    if (!open_local_engine(&source->engine, source->options, error))
        return false;
    /* An absent device shows now, before any file is made. */
    struct tensor *tensor = tensor_open(&source->engine, plan, FOR_STREAMING, error);
    if (!tensor)
        return false;
    tensor_close(tensor);
    return true;
}

static bool check_remote(tw_status status, struct error *error)
{
    if (status == TW_OK)
        return true;
    if (status == TW_ERROR_ARGUMENT || status == TW_ERROR_SPEC)
        return fail(error, STATUS_INVALID, "%s", tw_error_message());
    return fail(error, STATUS_INTERNAL, "%s", tw_error_message());
}

static bool open_remote(struct source *source, struct error *error)
{
    struct token token = {""};
    if (has_engine_flags(&source->options))
        return fail(error, STATUS_INVALID,
                    "--device, --cpu-isa and --threads do not go with --server; to choose one of "
                    "the server's devices, use device=...");
    if (!token_find(&token, source->token_file, error))
        return false;
    source->query = complete_query(&source->request, &source->plan, error);
    if (!source->query || !check_remote(tw_client_open(source->server, &source->client), error))
        return false;
    if (*token.text)
        return check_remote(tw_client_set_token(source->client, token.text), error);
    return true;
}

bool source_open(struct source *source, struct error *error)
{
    if (!request_plan(&source->request, &source->plan, error))
        return false;
    if (source->request.random_seed)
        warnx("seed=%" PRIu64, source->plan.spec.seed);
    spec_warnings(&source->request, &source->plan, &warning_log);
    return source->server ? open_remote(source, error) : open_local(source, error);
}

bool source_measure(struct source *source, struct error *error)
{
    source->info = (tw_info)TW_INFO_INIT;
    if (source->request.format != FORMAT_JSON)
        return tensor_file_size(&source->request, &source->plan, &source->info.bytes, error);
    if (source->client)
        return check_remote(tw_describe(source->client, source->query, &source->info), error);
    struct file *file = tensor_file(&source->request, &source->plan, &source->engine, error);
    if (!file)
        return false;
    source->info.bytes = file->size;
    file_close(file);
    return true;
}

struct relay {
    consumer_fn *consume;
    void *context;
    struct error *error;
};

static int relay_bytes(void *context, const void *data, size_t length)
{
    const struct relay *relay = context;
    return !relay->consume(relay->context, data, length, relay->error);
}

static bool read_remote(struct source *source, uint64_t offset, uint64_t length,
                        struct relay *relay)
{
    tw_status status =
        tw_stream(source->client, source->query, offset, length, relay_bytes, relay, &source->info);
    return status != TW_ERROR_CANCELLED && check_remote(status, relay->error);
}

bool source_read(struct source *source, uint64_t offset, uint64_t length, consumer_fn *consume,
                 void *context, struct error *error)
{
    source->info = (tw_info)TW_INFO_INIT;
    if (source->client) {
        struct relay relay = {.consume = consume, .context = context, .error = error};
        return read_remote(source, offset, length, &relay);
    }
    struct file *file = tensor_file(&source->request, &source->plan, &source->engine, error);
    if (!file)
        return false;
    source->info.bytes = file->size;
    if (length == TW_TO_END)
        return drain(file, consume, context, error);
    return drain_range(file, offset, length, consume, context, error);
}

void source_close(struct source *source)
{
    tw_client_close(source->client);
    free(source->query);
    engine_close(&source->engine);
}
