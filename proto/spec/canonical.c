#include "proto/spec/canonical.h"

#include "kernels/core/generator.h"
#include "proto/spec/values.h"
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool is_whole_axis(const struct slice *slice, uint64_t extent)
{
    return slice->kind == SLICE_RANGE && slice->start == 0 && slice->step == 1 &&
           (uint64_t)slice->stop == extent;
}

static void write_slices(FILE *out, const struct plan *plan)
{
    const struct spec *spec = &plan->spec;
    int count = plan->whole_rank;
    while (count > 0 && is_whole_axis(&spec->slices[count - 1], plan->whole_shape[count - 1]))
        count--;
    for (int axis = 0; axis < count; axis++) {
        const struct slice *slice = &spec->slices[axis];
        fprintf(out, "%s%" PRId64, axis ? "," : "&slice=", slice->start);
        if (slice->kind == SLICE_RANGE)
            fprintf(out, ":%" PRId64, slice->stop);
        if (slice->step != 1)
            fprintf(out, ":%" PRId64, slice->step);
    }
}

/* Only a name or a long list can take a query near 8 KiB. */
static bool open_query(struct buffer *query, const struct request *request, struct error *error)
{
    if (request->format == FORMAT_SAFETENSORS || request->spec.list.count > MAX_LIST / 2)
        return buffer_open(query, error);
    return buffer_open_short(query, error);
}

char *canonical_url(const struct request *request, const struct plan *plan, const char *device,
                    struct error *error)
{
    const struct spec *spec = &plan->spec;
    struct buffer query;
    if (!open_query(&query, request, error))
        return NULL;
    FILE *out = query.file;
    fprintf(out, "/v1/tensor?shape=%s&dtype=%s&dist=%s",
            shape_text(spec->shape, spec->rank, ",").text, spec->dtype->name,
            dists[spec->dist].name);
    for (enum param param = 0; param < PARAM_COUNT; param++) {
        if (spec_has(spec, param)) {
            fprintf(out, "&%s=", params[param].key.name);
            write_parameter(out, spec, param);
        }
    }
    if (spec->generator != generators[0])
        fprintf(out, "&generator=%s", spec->generator->name);
    if (spec->generator->has_seed)
        fprintf(out, "&seed=%" PRIu64, spec->seed);
    if (spec->generator->has_stream)
        fprintf(out, "&stream=%" PRIu64, spec->stream);
    write_slices(out, plan);
    if (spec->column_major)
        fputs("&order=F", out);
    if (request->format == FORMAT_SAFETENSORS) {
        fputs("&name=", out);
        write_percent_encoded(out, text_of(request_tensor_name(request)), "");
    }
    if (device && spec->generator->depends_on_device)
        fprintf(out, "&device=%s", device);
    fprintf(out, "&format=%s", formats[request->format].name);
    buffer_finish(&query, error);
    return query.data;
}

char *complete_query(const struct request *request, const struct plan *plan, struct error *error)
{
    const struct device_choice device = plan->spec.device;
    char *url = canonical_url(request, plan, NULL, error);
    struct buffer query;
    if (!url || !open_query(&query, request, error)) {
        free(url);
        return NULL;
    }
    fputs(strchr(url, '?') + 1, query.file);
    if (device.kind != DEVICE_AUTO)
        fprintf(query.file, "&device=%s", device_text(&device).text);
    free(url);
    buffer_finish(&query, error);
    return query.data;
}
