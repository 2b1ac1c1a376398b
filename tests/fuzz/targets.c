/* libFuzzer targets for every decoder and parser. FUZZ_TARGET names the one to run. Besides the
 * sanitizers' checks, whatever is accepted must mean the same when written canonically. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/catalogue/catalogue.h"
#include "daemon/http/conditions.h"
#include "daemon/routes/s3/listing.h"
#include "daemon/routes/s3/signature.h"
#include "kernels/core/generator.h"
#include "proto/folders/checkpoint.h"
#include "proto/folders/recipe/recipe.h"
#include "proto/folders/zarr/array.h"
#include "proto/formats/stored.h"
#include "proto/formats/tensor_file.h"
#include "proto/manifest/resolver.h"
#include "proto/program/token.h"
#include "proto/spec/canonical.h"
#include "proto/spec/form.h"
#include "proto/wire/json.h"
#include "proto/wire/problem.h"
#include "proto/wire/protobuf.h"

#define SAMPLE_BYTES 320

static struct engine engine;
static struct error error;

static void require(bool condition, const char *what)
{
    if (!condition) {
        warnx("%s (last error: %s)", what, error.detail);
        abort();
    }
}

static void check_refusal(void)
{
    struct problem problem;
    require(error.status >= 400 && error.detail[0], "a refusal has a status and a cause");
    require(problem_from(&problem, &error), "any refusal can be sent");
    json_decref(problem.json);
    char xml[ERROR_BODY_BYTES];
    s3_error_form.write(&error, xml);
    require(xml_can_hold(text_of(xml)), "and as XML");
}

/* Reads the last bytes, where an index that overflows would show. */
static void read_end(struct file *opened)
{
    uint8_t bytes[SAMPLE_BYTES];
    if (!opened) {
        check_refusal();
        return;
    }
    const size_t length = min_u64(opened->size, sizeof bytes);
    const uint64_t offset = opened->seekable ? opened->size - length : 0;
    require(file_read_at(opened, offset, length, bytes, &error), "a file can be read");
    file_close(opened);
}

static void check_plan(const struct request *request, const struct plan *plan)
{
    struct request again = {0};
    struct plan replanned;
    char *query = complete_query(request, plan, &error);
    require(decode_form(&again, text_of(query), &error) && request_plan(&again, &replanned, &error),
            "the canonical query is accepted");
    char *second = complete_query(&again, &replanned, &error);
    require(strcmp(query, second) == 0, "the canonical query is its own");
    free(second);
    free(query);
    if (plan->spec.generator->sequence || plan->spec.device.kind == DEVICE_CUDA)
        return;
    uint8_t vector[SAMPLE_BYTES], scalar[SAMPLE_BYTES];
    const size_t size = plan->dtype->size;
    const uint64_t count = min_u64(plan->count, SAMPLE_BYTES / size);
    struct tensor *tensor = tensor_open_on(engine.devices[0], plan, &error);
    require(tensor_read(tensor, plan->bytes - count * size, count * size, vector, &error),
            "it fills");
    tensor_close(tensor);
    walk(&scalar_stages, &replanned, plan->count - count, count, scalar);
    require(memcmp(vector, scalar, count * size) == 0, "it gives the same bytes, on any back end");
    if (request->format != FORMAT_JSON || plan->count < 100)
        read_end(tensor_file(request, plan, &engine, &error));
}

static void check_request(bool decoded, const struct request *request)
{
    struct plan plan;
    if (decoded && request_plan(request, &plan, &error))
        check_plan(request, &plan);
    else
        check_refusal();
}

static void fuzz_form(struct text input)
{
    struct request request = {0};
    check_request(decode_form(&request, input, &error), &request);
}

static void fuzz_json(struct text input)
{
    struct request request = {0};
    check_request(decode_json(&request, input, &error), &request);
}

static void fuzz_protobuf(struct text input)
{
    struct request request = {0};
    bool decoded = decode_protobuf(&request, input, &error);
    protobuf_default_shape(&request);
    check_request(decoded, &request);

    Tensorwell__V1__BufferRequest *message =
        protobuf_unpack(&tensorwell__v1__buffer_request__descriptor, input, &error);
    request = (struct request){0};
    decoded = message && (!message->spec || decode_unpacked(&request, message->spec, &error)) &&
              decode_form(&request, text_of(message->query), &error);
    check_request(decoded, &request);
    if (message && message->checkpoint) {
        struct cache_entry *held = NULL;
        request = (struct request){.spec.has_shape = true};
        decoded = request_set(&request, KEY_DEVICE, text_of(message->checkpoint->device), &error);
        check_request(decoded, &request);
        require(
            !catalogue_open_checkpoint(NULL, text_of(message->checkpoint->name), &held, &error) &&
                error.status == STATUS_NOT_FOUND,
            "no name is found without --manifests");
    }
    protobuf_c_message_free_unpacked((ProtobufCMessage *)message, NULL);
}

static void fuzz_headers(struct text input)
{
    static const uint64_t sizes[] = {0, 1, 1000, (uint64_t)INT64_MAX + 4096};
    static const struct token token = {"secret"};
    for (size_t k = 0; k < COUNT_OF(sizes); k++) {
        uint64_t offset = 0, length = 0;
        require(range_parse(input, sizes[k], &offset, &length) != RANGE_SELECTED ||
                    (length > 0 && offset < sizes[k] && length <= sizes[k] - offset),
                "a range lies inside");
    }
    require(!etag_listed(input, "\"tag\"", COMPARE_WEAK) || text_has(input, "*") ||
                memmem(input.data, input.length, "tag", 3),
            "a listed tag is there");
    require(memchr(input.data, '\0', input.length) ||
                token_matches(&token, input) == text_equals(input, "secret"),
            "only the token matches");
    time_t date = 0, again = 0;
    require(!http_date_parse(input, &date) || date < 0 ||
                (http_date_parse(text_of(http_date(date).text), &again) && again == date),
            "a date reads back");
}

/* A file is found under its own path, sorts after the one before it, and has its stated size. */
static struct file *check_file(const struct folder *folder, uint64_t number)
{
    struct folder_entry file, before;
    uint64_t found = 0;
    require(folder_stat(folder, number, &file, &error) &&
                folder_find(folder, text_of(file.path.text), &found, &error) && found == number,
            "a file is found by its path");
    require(number == 0 || (folder_stat(folder, number - 1, &before, &error) &&
                            strcmp(before.path.text, file.path.text) < 0),
            "files are in order");
    struct file *opened = folder_open(folder, number, &engine, &error);
    require(!opened || opened->size == file.size, "a file has its size");
    return opened;
}

static void fuzz_zarr(struct text input)
{
    struct text spec;
    uint64_t number = 0;
    if (memchr(input.data, '\0', input.length)) /* percent_decode lets none through */
        return;
    text_split(&input, "/", &spec);
    struct folder *folder = zarr_folder(spec, &engine, MAX_CHUNK_BYTES, &error);
    if (!folder) {
        check_refusal();
        return;
    }
    struct file *document = check_file(folder, folder->file_count - 1);
    require(document, "the group has a document");
    read_end(document);
    char name[sizeof(struct file_path)];
    snprintf(name, sizeof name, "tensor/%.*s", (int)input.length, input.data ? input.data : "");
    if (folder_find(folder, text_of(name), &number, &error)) {
        struct file *chunk = check_file(folder, number);
        require(chunk, "a chunk opens");
        struct zarr_array array;
        const bool is_sequence =
            zarr_parse(&array, spec, &error) && array.plan.spec.generator->sequence;
        if (is_sequence) /* it could take minutes to get there */
            file_close(chunk);
        else
            read_end(chunk);
    } else {
        check_refusal();
    }
    folder_destroy(folder);
}

static void check_header(struct file *opened, size_t tensor_count)
{
    uint64_t length = 0;
    require(file_read_at(opened, 0, sizeof length, &length, &error), "it has a length");
    char *bytes = malloc(sizeof length + length);
    memcpy(bytes, &length, sizeof length);
    require(file_read_at(opened, sizeof length, length, bytes + sizeof length, &error),
            "and a header");
    struct safetensors_list list;
    require(safetensors_list((struct text){bytes, sizeof length + length}, &list, &error),
            "which is sound");
    json_t *header = safetensors_json(&list, &error);
    safetensors_list_free(&list);
    require(header && json_object_size(header) == tensor_count, "our own header reads back");
    json_decref(header);
    free(bytes);
    file_close(opened);
}

static void fuzz_manifest(struct text input)
{
    struct manifest manifest = {0};
    const bool resolved = resolve_manifest(&manifest, input, &error);
    const size_t count = manifest.count;
    bool needs_device = false, can_be_read = true;
    for (size_t k = 0; k < count; k++) {
        const struct manifest_tensor *tensor = &manifest.tensors[k];
        needs_device |= tensor->needs_device;
        /* The header doubles this extent, and jansson takes no integer from 2^63 up. */
        can_be_read &= !tensor->dtype->is_pair || tensor->shape[tensor->rank - 1] <= INT64_MAX / 2;
    }
    struct folder *folder =
        resolved ? checkpoint_folder(&manifest, text_of("model"), 0, &error) : NULL;
    struct file *opened = folder ? check_file(folder, 0) : NULL;
    if (opened && can_be_read)
        check_header(opened, count);
    else if (opened)
        file_close(opened);
    else
        check_refusal();
    if (opened && !needs_device)
        read_end(check_file(folder, 0));
    folder_destroy(folder);
}

/* No tensor is read, since some take minutes to reach. */
static void fuzz_folder(struct text input)
{
    struct folder *folder = manifest_folder(input, NULL, &error);
    if (!folder) {
        check_refusal();
        return;
    }
    const uint64_t count = folder->file_count, numbers[] = {0, count / 2, count - 1};
    for (size_t k = 0; count > 0 && k < COUNT_OF(numbers); k++) {
        struct file *opened = check_file(folder, numbers[k]);
        if (opened && !opened->is_in_memory)
            file_close(opened);
        else
            read_end(opened);
    }
    folder_destroy(folder);
}

static void fuzz_stored(struct text input)
{
    const struct text prefix = {input.data, min_u64(input.length, STORED_PREFIX_BYTES)};
    const enum format format =
        stored_format(prefix) == FORMAT_NPY ? FORMAT_NPY : FORMAT_SAFETENSORS;
    struct stored_tensor tensor;
    size_t length = 0;
    if (!stored_header_length(format, prefix, &length, &error) || length > input.length)
        return;
    input.length = length;
    if (format == FORMAT_NPY) {
        require(!npy_read(input, &tensor, &error) || tensor.rank <= 64, "NumPy takes the rank");
        return;
    }
    struct safetensors_list list;
    if (safetensors_list(input, &list, &error)) {
        for (size_t k = 1; k < list.count; k++)
            require(list.items[k].begin == list.items[k - 1].end, "the tensors tile the data");
        json_t *header = safetensors_json(&list, &error);
        require(!header || json_object_size(header) == list.count, "no name is repeated");
        json_decref(header);
    }
    safetensors_list_free(&list);
}

/* Every tag is closed in turn, and none is named by the client: ours never start with an 'x'. */
static void check_xml(struct buffer *xml, bool is_written)
{
    struct error ignored;
    require(buffer_finish(xml, &ignored), "a document is finished");
    if (is_written) {
        require(xml_can_hold((struct text){xml->data, xml->length}),
                "it has only XML's characters");
        int depth = 0;
        for (const char *c = strchr(xml->data + 1, '<'); c; c = strchr(c + 1, '<')) {
            require(c[1] != 'x', "the client's text is no tag");
            depth += c[1] == '/' ? -1 : 1;
        }
        require(depth == 0, "its tags are closed");
    } else {
        check_refusal();
    }
    free(xml->data);
}

/* The query of a listing, of buckets and of a dataset. */
static void fuzz_listing(struct text input)
{
    static char *names[] = {"a", "a<x>", "b\xff"};
    static const struct catalogue catalogue = {.names = names, .count = COUNT_OF(names)};
    static const struct folder *folder;
    if (!folder)
        folder = manifest_folder(
            text_of("{\"dataset\": {\"samples\": 1e9, \"per_file\": 1, \"format\": \"raw\"},"
                    " \"tensors\": {\"a\": {\"shape\": [2]}, \"b\": {\"shape\": []}}}"),
            NULL, &error);
    require(folder, "the dataset is accepted");
    struct s3_query query;
    struct buffer xml;
    unsigned max_keys = S3_MAX_KEYS;
    if (!s3_query_parse(&query, input, &error)) {
        check_refusal();
        return;
    }
    require(buffer_open(&xml, &error), "there is memory");
    check_xml(&xml, s3_list_buckets(xml.file, &catalogue, &query, &error));
    /* A long page takes long, and reaches no other code. */
    if (!s3_query_number(&query, "max-keys", S3_MAX_KEYS, &max_keys, &error) || max_keys < 20) {
        require(buffer_open(&xml, &error), "there is memory");
        check_xml(&xml, s3_list_objects(xml.file, text_of("<x>"), folder, &engine, &query, &error));
    }
    s3_query_free(&query);
}

/* A query, and then lines of headers. Either may hold the signature. */
static void fuzz_signature(struct text input)
{
    static const struct token secret = {"a secret that the corpus was not signed with"};
    const time_t now = 1893456000; /* the start of 2030, as in the corpus */
    struct header_line lines[16];
    struct signed_request request = {.method = "GET",
                                     .path = text_of("/v1/s3/b/k"),
                                     .bucket_path = text_of("b/k"),
                                     .headers = lines};
    text_split(&input, "\n", &request.query);
    for (struct text line, name;
         request.header_count < COUNT_OF(lines) && text_split(&input, "\n", &line);)
        if (text_split(&line, ":", &name) && line.data)
            lines[request.header_count++] = (struct header_line){.name = name, .value = line};
    require(!s3_signature_check(&request, &secret, now, &error), "only the secret signs");
    check_refusal();
}

static const struct {
    const char *name;
    void (*run)(struct text input);
} targets[] = {
    {.name = "form", .run = fuzz_form},         {.name = "json", .run = fuzz_json},
    {.name = "protobuf", .run = fuzz_protobuf}, {.name = "headers", .run = fuzz_headers},
    {.name = "zarr", .run = fuzz_zarr},         {.name = "manifest", .run = fuzz_manifest},
    {.name = "stored", .run = fuzz_stored},     {.name = "folder", .run = fuzz_folder},
    {.name = "listing", .run = fuzz_listing},   {.name = "signature", .run = fuzz_signature},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*run)(struct text input);
    if (!run) {
        const char *name = getenv("FUZZ_TARGET");
        for (size_t k = 0; name && k < COUNT_OF(targets); k++)
            if (strcmp(name, targets[k].name) == 0)
                run = targets[k].run;
        if (!run || !engine_open(&engine,
                                 &(struct engine_options){.devices.kind = DEVICE_CPU, .threads = 1},
                                 &error))
            errx(EXIT_FAILURE, "set FUZZ_TARGET to the name of a folder in tests/fuzz/corpus");
    }
    error = (struct error){0};
    run((struct text){(const char *)data, size});
    return 0;
}
