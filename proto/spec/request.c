#include "proto/spec/request.h"

#include "kernels/core/generator.h"
#include "proto/spec/xxh3.h"
#include <string.h>
#include <sys/random.h>

#define DEFAULT_LABEL "tensor"

const char *request_tensor_name(const struct request *request)
{
    return request->name[0] ? request->name : DEFAULT_LABEL;
}

static bool resolve_seed_bytes(const struct request *request, struct spec *spec,
                               struct error *error)
{
    if (spec->has_seed || spec->has_stream)
        return fail_key(error, "seed_bytes", "stands in place of seed and stream; give it alone");
    if (spec->generator->seeds_from_bytes) {
        spec->seed = request->seed_bytes.first;
        return true;
    }
    if (!spec->generator->has_stream)
        return fail_key(error, "seed_bytes", "generator %s takes none", spec->generator->name);
    spec->seed = request->seed_bytes.seed;
    spec->stream = request->seed_bytes.stream;
    return true;
}

static bool resolve_seeds(const struct request *request, struct spec *spec, struct error *error)
{
    if (request_has(request, KEY_SEED_BYTES))
        return resolve_seed_bytes(request, spec, error);
    if (request->name[0] && !spec->has_stream && spec->generator->has_stream)
        spec->stream = xxh3_64(request->name, strlen(request->name));
    if (request->random_seed && getentropy(&spec->seed, sizeof spec->seed) != 0)
        return fail(error, STATUS_INTERNAL, "the system gave no random seed");
    return true;
}

static bool draws_numbers(const struct plan *plan)
{
    const struct spec *spec = &plan->spec;
    return !dists[spec->dist].is_pattern || spec_has(spec, PARAM_SPECIALS) ||
           spec_has(spec, PARAM_SPARSITY);
}

/* The default name is a label in any format, since clients change the format of a canonical URL. */
static bool is_label(const struct request *request)
{
    return request->name_is_label || request->format == FORMAT_SAFETENSORS ||
           strcmp(request->name, DEFAULT_LABEL) == 0;
}

/* Refuses a name that neither labels the tensor nor chooses its stream. */
static bool check_name_counts(const struct request *request, const struct plan *plan,
                              struct error *error)
{
    const struct generator *generator = plan->spec.generator;
    if (!request->name[0] || is_label(request) || !draws_numbers(plan))
        return true;
    if (!generator->has_stream)
        return fail_key(error, "name",
                        "would do nothing, since generator %s has no stream%s. Without name the "
                        "values stay as they are",
                        generator->name, generator->has_seed ? "; vary the seed instead" : "");
    if (plan->spec.stream != xxh3_64(request->name, strlen(request->name)))
        return fail_key(error, "name",
                        "would do nothing, since %s is given; give only one of the two. "
                        "Without name the values stay as they are",
                        request->spec.has_stream ? "stream" : "seed_bytes");
    return true;
}

bool request_plan(const struct request *request, struct plan *plan, struct error *error)
{
    struct spec spec = request->spec;
    if (!spec.generator)
        spec.generator = generators[0];
    if (request->randint && !spec.dtype)
        spec.dtype = &dtypes[DTYPE_INT64];
    if (request->randint && !dtype_is_integer(spec.dtype))
        return fail_key(error, "dtype",
                        "randint makes integers, not %s; use dist=uniform for floats",
                        spec.dtype->name);
    return resolve_seeds(request, &spec, error) && plan_create(plan, &spec, error) &&
           check_name_counts(request, plan, error);
}
