#include "proto/folders/zarr/zarr.h"

#include <inttypes.h>

#include "proto/folders/zarr/array.h"
#include "proto/wire/json_build.h"

#define CHUNKS_PATH "tensor/c"
#define ARRAY_DOCUMENT "tensor/zarr.json"
#define GROUP_DOCUMENT "zarr.json"

struct zarr {
    struct folder folder;
    struct zarr_array array;
    uint64_t grid[MAX_RANK]; /* the chunks along each axis */
    uint64_t chunk_count, chunk_bytes;
};

/* How many of the numbers below `limit` begin with these digits, which are not 0. */
static uint64_t count_beginning_with(uint64_t digits, uint64_t limit)
{
    uint64_t count = 0;
    for (uint128 low = digits, width = 1; low < limit; low *= 10, width *= 10)
        count += (uint64_t)(low + width < limit ? width : limit - low);
    return count;
}

/* The nth of the numbers below `limit`, sorted as text: 0, 1, 10, 11, 2, ... */
static uint64_t nth_as_text(uint64_t n, uint64_t limit)
{
    if (n == 0)
        return 0;
    uint64_t number = 1;
    for (uint64_t left = n - 1; left > 0;) {
        const uint64_t family = count_beginning_with(number, limit);
        if (family <= left) { /* skip every number that begins with these digits */
            left -= family;
            number++;
        } else { /* it begins with these digits, and has more */
            left--;
            number *= 10;
        }
    }
    return number;
}

/* A '/' sorts before every digit, so paths are in the order of their indices. */
static void chunk_index(const struct zarr *zarr, uint64_t number, uint64_t index[MAX_RANK])
{
    for (int axis = zarr->array.plan.rank - 1; axis >= 0; axis--) {
        index[axis] = nth_as_text(number % zarr->grid[axis], zarr->grid[axis]);
        number /= zarr->grid[axis];
    }
}

static struct file_path zarr_path(const struct folder *folder, uint64_t number)
{
    const struct zarr *zarr = (const struct zarr *)folder;
    if (number == zarr->chunk_count)
        return (struct file_path){ARRAY_DOCUMENT};
    if (number > zarr->chunk_count)
        return (struct file_path){GROUP_DOCUMENT};
    const int rank = zarr->array.plan.rank;
    uint64_t index[MAX_RANK] = {0};
    struct file_path path;
    chunk_index(zarr, number, index);
    snprintf(path.text, sizeof path.text, CHUNKS_PATH "%s%s", rank > 0 ? "/" : "",
             shape_text(index, rank, "/").text);
    return path;
}

static struct file *open_document(const struct zarr *zarr, uint64_t number, struct error *error)
{
    json_t *document = number == zarr->chunk_count ? zarr_array_document(&zarr->array)
                                                   : zarr_group_document(&zarr->array);
    size_t length = 0;
    char *text = json_line(document, JSON_INDENT(2), &length);
    json_decref(document);
    return memory_file("application/json", text, length, error);
}

static bool zarr_size(const struct folder *folder, uint64_t number, uint64_t *size,
                      struct error *error)
{
    const struct zarr *zarr = (const struct zarr *)folder;
    *size = zarr->chunk_bytes;
    if (number < zarr->chunk_count)
        return true;
    struct file *document = open_document(zarr, number, error);
    if (!document)
        return false;
    *size = document->size;
    file_close(document);
    return true;
}

static struct file *zarr_open(const struct folder *folder, uint64_t number, struct engine *engine,
                              struct error *error)
{
    const struct zarr *zarr = (const struct zarr *)folder;
    if (number >= zarr->chunk_count)
        return open_document(zarr, number, error);
    uint64_t index[MAX_RANK] = {0};
    chunk_index(zarr, number, index);
    return zarr_chunk_file(&zarr->array, index, engine, error);
}

static const struct folder_kind zarr_kind = {
    .path = zarr_path,
    .size = zarr_size,
    .open = zarr_open,
};

static void measure_grid(struct zarr *zarr)
{
    const struct zarr_array *array = &zarr->array;
    zarr->chunk_count = array->plan.count > 0 ? 1 : 0;
    zarr->chunk_bytes = array->plan.dtype->size;
    for (int axis = 0; axis < array->plan.rank; axis++) {
        zarr->grid[axis] = (array->plan.shape[axis] + array->chunk[axis] - 1) / array->chunk[axis];
        zarr->chunk_count *= zarr->grid[axis];
        zarr->chunk_bytes *= array->chunk[axis];
    }
}

static bool read_spec(struct zarr *zarr, struct text spec, struct engine *engine,
                      uint64_t max_reply_bytes, struct error *error)
{
    if (!zarr_parse(&zarr->array, spec, error))
        return false;
    measure_grid(zarr);
    if (zarr->chunk_count > 0 && zarr->chunk_bytes > max_reply_bytes)
        return fail_key(error, "chunks",
                        "a chunk has %s, over this server's --max-response-bytes of %" PRIu64,
                        bytes_digits(zarr->chunk_bytes).text, max_reply_bytes);
    struct tensor *tensor = tensor_open(engine, &zarr->array.plan, FOR_STREAMING, error);
    if (!tensor)
        return false;
    tensor_close(tensor);
    return true;
}

struct folder *zarr_folder(struct text spec, struct engine *engine, uint64_t max_reply_bytes,
                           struct error *error)
{
    struct zarr *zarr = folder_create(&zarr_kind, sizeof *zarr, error);
    if (!zarr)
        return NULL;
    if (!read_spec(zarr, spec, engine, max_reply_bytes, error)) {
        folder_destroy(&zarr->folder);
        return NULL;
    }
    zarr->folder.file_count = zarr->chunk_count + 2;
    return &zarr->folder;
}

bool zarr_may_have(struct text path)
{
    const struct text start = {path.data, min_u64(path.length, sizeof CHUNKS_PATH - 1)};
    return text_equals(path, GROUP_DOCUMENT) || text_equals(path, ARRAY_DOCUMENT) ||
           text_equals(start, CHUNKS_PATH);
}

const char *zarr_listed_entry(struct text path)
{
    if (path.length == 0)
        return "tensor/";
    if (text_equals(path, "tensor") || text_equals(path, "tensor/"))
        return "zarr.json";
    return NULL;
}
