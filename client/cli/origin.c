#include "client/cli/origin.h"

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/commands.h"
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

static bool open_local(struct origin *origin, struct error *error)
{
    if (origin->token_file)
        return fail(error, STATUS_INVALID, "--token-file needs --server");
    if (!open_local_engine(&origin->engine, origin->options, error))
        return false;
    /* An absent device shows now, before any file is made. */
    struct tensor *tensor = tensor_open(&origin->engine, &origin->plan, FOR_STREAMING, error);
    const bool has_device = tensor != NULL;
    tensor_close(tensor);
    return has_device;
}

static bool check_remote(tw_status status, struct error *error)
{
    if (status == TW_OK)
        return true;
    if (status == TW_ERROR_ARGUMENT || status == TW_ERROR_SPEC)
        return fail(error, STATUS_INVALID, "%s", tw_error_message());
    return fail(error, STATUS_INTERNAL, "%s", tw_error_message());
}

static bool open_remote(struct origin *origin, struct error *error)
{
    struct token token = {""};
    if (has_engine_flags(&origin->options))
        return fail(error, STATUS_INVALID,
                    "--device, --cpu-isa and --threads do not go with --server; to choose one of "
                    "the server's devices, use device=...");
    if (!token_find(&token, origin->token_file, error))
        return false;
    origin->query = complete_query(&origin->request, &origin->plan, error);
    if (!origin->query || !check_remote(tw_client_open(origin->server, &origin->client), error))
        return false;
    if (*token.text)
        return check_remote(tw_client_set_token(origin->client, token.text), error);
    return true;
}

bool origin_open(struct origin *origin, struct error *error)
{
    if (!request_plan(&origin->request, &origin->plan, error))
        return false;
    if (origin->request.random_seed)
        warnx("seed=%" PRIu64, origin->plan.spec.seed);
    spec_warnings(&origin->request, &origin->plan, &warning_log);
    return origin->server ? open_remote(origin, error) : open_local(origin, error);
}

bool origin_measure(struct origin *origin, struct error *error)
{
    origin->info = (tw_info)TW_INFO_INIT;
    if (origin->request.format != FORMAT_JSON)
        return tensor_file_size(&origin->request, &origin->plan, &origin->info.bytes, error);
    if (origin->client)
        return check_remote(tw_describe(origin->client, origin->query, &origin->info), error);
    struct file *file = tensor_file(&origin->request, &origin->plan, &origin->engine, error);
    if (!file)
        return false;
    origin->info.bytes = file->size;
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

bool origin_read(struct origin *origin, uint64_t offset, uint64_t length, consumer_fn *consume,
                 void *context, struct error *error)
{
    origin->info = (tw_info)TW_INFO_INIT;
    if (origin->client) {
        struct relay relay = {.consume = consume, .context = context, .error = error};
        const tw_status status = tw_stream(origin->client, origin->query, offset, length,
                                           relay_bytes, &relay, &origin->info);
        return status != TW_ERROR_CANCELLED && check_remote(status, error);
    }
    struct file *file = tensor_file(&origin->request, &origin->plan, &origin->engine, error);
    if (!file)
        return false;
    origin->info.bytes = file->size;
    return drain(file, offset, length == TW_TO_END ? file->size : length, consume, context, error);
}

void origin_close(struct origin *origin)
{
    tw_client_close(origin->client);
    free(origin->query);
    engine_close(&origin->engine);
}
