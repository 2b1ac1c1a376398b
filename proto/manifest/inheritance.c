#include "proto/manifest/inheritance.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/default_env.h"
#include "kernels/base/job.h"
#include "kernels/core/generator.h"
#include "kernels/core/planner.h"
#include "proto/spec/values.h"
#include "proto/spec/warnings.h"
#include "proto/spec/xxh3.h"

#define JSON_EXACT_LIMIT 0x1p53 /* a greater integer is safe only as a string */

/* Discarded keys */

/* How to write a parameter's default, where a planned spec leaves it out. */
static const char *const omitted_defaults[PARAM_COUNT] = {
    [PARAM_INT_SCALE] = "-1",
    [PARAM_COMPRESS] = "1",
    [PARAM_DEDUP] = "1",
    [PARAM_SPARSITY] = "0",
    [PARAM_SPECIALS] = "\"none\"",
    [PARAM_TRIANGLE] = "\"none\"",
    [PARAM_SCALE_DTYPE] = "\"source\"",
};

static param_set given_params(const struct request *request)
{
    return (param_set)(request->given >> KEY_FIRST_PARAM);
}

/* Whether an inherited parameter was written for the tensor's distribution. `chooser` is the rule,
 * or the defaults, whose `dist` the parameter goes with. */
static bool suits_dist(enum param param, const struct request *chooser,
                       const struct request *request, const struct spec *planned)
{
    const struct dist_info *supports = planned->generator->supports;
    if (params[param].role == ROLE_DISTRIBUTION) {
        if (!param_in(param, supports[planned->dist].params))
            return false;
        if (param_in(param, MOMENTS) || !param_in(param, supports[chooser->spec.dist].params))
            return true;
    }
    if (chooser->spec.dist != planned->dist)
        return false;
    /* The bounds of floats are not those of integers, though both are uniform. */
    const struct dtype *dtype = chooser->spec.dtype;
    const bool is_integer = chooser->randint || (dtype && dtype_is_integer(dtype));
    return chooser->randint == request->randint || is_integer == dtype_is_integer(planned->dtype);
}

static bool suits_quant(const struct request *parent, const struct spec *planned)
{
    if (!spec_is_quantised(planned))
        return false;
    return !spec_has(&parent->spec, PARAM_QUANT) ||
           spec_has_word(&parent->spec, PARAM_QUANT, planned->params[PARAM_QUANT].word);
}

/* No list is ever compared, since a distribution that takes one requires it. */
static bool is_same_number(const struct number *a, const struct number *b)
{
    if (a->form == NUMBER_INTEGER && b->form == NUMBER_INTEGER)
        return a->integer == b->integer;
    switch (a->form) {
    case NUMBER_REAL:
    case NUMBER_INTEGER:
        return (b->form == NUMBER_REAL || b->form == NUMBER_INTEGER) && a->real == b->real;
    case NUMBER_WORD:
    case NUMBER_WORDS:
        return b->form == a->form && a->word == b->word;
    case NUMBER_EXTENTS:
        return b->form == a->form && a->rows == b->rows && a->columns == b->columns;
    default:
        return b->form == a->form;
    }
}

/* Whether the parent's parameters in `tried` would change `param`, and leave the tensor valid. */
static bool would_change(param_set tried, enum param param, const struct request *parent,
                         const struct request *request, const struct plan *plan)
{
    struct request changed = *request;
    struct plan other;
    struct error ignored;
    for (enum param each = 0; each < PARAM_COUNT; each++)
        if (param_in(each, tried))
            changed.spec.params[each] = parent->spec.params[each];
    return request_plan(&changed, &other, &ignored) &&
           !is_same_number(&other.spec.params[param], &plan->spec.params[param]);
}

/* The parameters among `candidates` that the tensor misses by not inheriting them from `parent`. */
static param_set missed_params(const struct rules *rules, const struct request *parent,
                               param_set candidates, const struct request *request,
                               const struct plan *plan)
{
    const struct request *chooser = request_has(parent, KEY_DIST) ? parent : &rules->defaults;
    param_set suitable = 0, missed = 0;
    for (param_set rest = candidates; rest; rest &= rest - 1) {
        const enum param param = (enum param)__builtin_ctzll(rest);
        const enum param_role role = params[param].role;
        if (role == ROLE_GEOMETRY ||
            is_same_number(&parent->spec.params[param], &plan->spec.params[param]))
            continue;
        if (role == ROLE_QUANT ? suits_quant(parent, &plan->spec)
                               : suits_dist(param, chooser, request, &plan->spec))
            suitable |= (param_set)1 << param;
    }
    for (param_set rest = suitable; rest; rest &= rest - 1) {
        const enum param param = (enum param)__builtin_ctzll(rest);
        /* Some are valid only together, as low=5 and high=9 are. */
        if (would_change((param_set)1 << param, param, parent, request, plan) ||
            would_change(suitable, param, parent, request, plan))
            missed |= (param_set)1 << param;
    }
    return missed;
}

/* Writes the parameter's planned value as JSON. */
static void write_planned(FILE *out, const struct plan *plan, enum param param)
{
    const struct number *number = &plan->spec.params[param];
    if (number->form != NUMBER_ABSENT) {
        const bool is_number = number->form == NUMBER_REAL || number->form == NUMBER_INTEGER;
        const char *quote = is_number && fabs(number->real) < JSON_EXACT_LIMIT ? "" : "\"";
        fputs(quote, out);
        write_parameter(out, &plan->spec, param);
        fputs(quote, out);
    } else if (param == PARAM_SCALE_ROUNDING) {
        fputs(plan->quant.scheme.rule == SCALE_MX ? "\"floor\"" : "\"nearest\"", out);
    } else {
        fputs(omitted_defaults[param], out);
    }
}

static bool can_be_written(const struct plan *plan, enum param param)
{
    return spec_has(&plan->spec, param) || omitted_defaults[param] || param == PARAM_SCALE_ROUNDING;
}

/* Setting the key `cause` discarded the parameters in `missed`. */
static bool fail_discarded(const struct rules *rules, const struct key_sources *sources,
                           enum key cause, param_set missed, const struct request *request,
                           const struct plan *plan, struct error *error)
{
    const char *first = params[__builtin_ctzll(missed)].key.name;
    if (missed & BOUNDS) /* stating one bound changes the default of the other */
        missed |= BOUNDS & ~given_params(request);
    struct buffer keys;
    if (!buffer_open_short(&keys, error))
        return false;
    const char *separator = "";
    for (enum param param = 0; param < PARAM_COUNT; param++) {
        if (param_in(param, missed) && can_be_written(plan, param)) {
            fprintf(keys.file, "%s\"%s\": ", separator, params[param].key.name);
            write_planned(keys.file, plan, param);
            separator = ", ";
        }
    }
    if (!buffer_finish(&keys, error))
        return false;
    char setter[32] = "the tensor";
    if (!(sources->own_keys & KEY_BIT(cause)))
        snprintf(setter, sizeof setter, "rule %td", sources->rule - rules->list + 1);
    fail_key(error, first,
             "is not inherited, since %s sets %s; state it there too. With %s the values stay as "
             "they are",
             setter, key_info(cause)->name, keys.data);
    free(keys.data);
    return false;
}

bool check_discarded_keys(const struct rules *rules, const struct key_sources *sources,
                          const struct request *request, const struct plan *plan,
                          struct error *error)
{
    /* The `stop` of a range changes no value. */
    param_set settled = given_params(request) | PARAM_BIT(STOP), missed = 0;
    if (sources->rule) {
        const struct request *rule = sources->rule->decoded;
        missed = missed_params(rules, rule, given_params(rule) & ~settled, request, plan);
        settled |= given_params(rule);
    }
    const struct request *defaults = &rules->defaults;
    missed |= missed_params(rules, defaults, given_params(defaults) & ~settled, request, plan);
    if (!missed)
        return true;
    const param_set of_dist = missed & ~params_with_role(ROLE_QUANT);
    const struct host_modes host = default_env_enter();
    fail_discarded(rules, sources, of_dist ? KEY_DIST : KEY_OF_PARAM(PARAM_QUANT),
                   of_dist ? of_dist : missed, request, plan, error);
    default_env_leave(&host);
    return false;
}

/* A real model's tensors */

static bool fail_unruled(const char *name, const struct dtype *dtype, struct error *error)
{
    char rule[96] = "{\"match\": \"*position_ids\", \"dist\": \"range\"}";
    struct text rest = text_of(name);
    if (!text_take_suffix(&rest, "position_ids"))
        snprintf(rule, sizeof rule,
                 "{\"match_dtype\": \"%s\", \"dist\": \"constant\", \"value\": 1}", dtype->name);
    return fail_key(error, "rules",
                    "none matches this %s tensor, which the defaults would fill as a weight; add "
                    "one such as %s. With {\"match\": \"*\"} as the last rule, the values stay as "
                    "they are",
                    dtype->name, rule);
}

bool check_unruled_integers(const char *name, const struct request *request, struct error *error)
{
    return !dtype_is_integer(request->spec.dtype) || fail_unruled(name, request->spec.dtype, error);
}

bool check_unruled_values(const char *name, const struct request *request, const struct plan *plan,
                          struct error *error)
{
    const struct dtype *dtype = plan->spec.dtype;
    const bool is_coarse = dtype_is_integer(dtype) || dtype->size == 1;
    char message[MAX_SPEC_WARNING_BYTES];
    return !is_coarse || !spec_warning(request, plan, message) || fail_unruled(name, dtype, error);
}

/* Seeds */

struct seed_use {
    const struct generator *generator;
    uint64_t seed, philox_offset;
    uint64_t source; /* the hash of its `source`, or else of its name */
    const char *name;
    bool is_stated;
};

static bool grow(struct seed_list *list, struct error *error)
{
    const size_t more = list->capacity / 4 + 16;
    if (!job_charge(more * sizeof *list->uses, error))
        return false;
    list->capacity += more; /* first, so that seed_list_free refunds it */
    struct seed_use *uses = realloc(list->uses, list->capacity * sizeof *uses);
    if (!uses)
        return fail_memory(error);
    list->uses = uses;
    return true;
}

bool seed_list_add(struct seed_list *list, const char *name, const struct key_sources *sources,
                   const struct request *request, const struct plan *plan, struct error *error)
{
    const struct spec *spec = &plan->spec;
    if (spec->generator->has_stream || !spec->generator->has_seed || plan->count == 0)
        return true;
    if (list->count == list->capacity && !grow(list, error))
        return false;
    const bool is_stated = sources->own_keys & (KEY_BIT(KEY_SEED) | KEY_BIT(KEY_SEED_BYTES));
    list->has_inherited |= !is_stated;
    list->uses[list->count++] = (struct seed_use){
        .generator = spec->generator,
        .seed = spec->seed,
        .philox_offset = (uint64_t)spec->params[PARAM_PHILOX_OFFSET].integer,
        .source = xxh3_64(request->name, strlen(request->name)),
        .name = name,
        .is_stated = is_stated,
    };
    return true;
}

static int compare_numbers_drawn(const struct seed_use *a, const struct seed_use *b)
{
    if (a->seed != b->seed)
        return a->seed < b->seed ? -1 : 1;
    if (a->philox_offset != b->philox_offset)
        return a->philox_offset < b->philox_offset ? -1 : 1;
    return strcmp(a->generator->name, b->generator->name);
}

/* Among tensors that draw the same numbers, those that inherit their seed come first. */
static int compare_uses(const void *left, const void *right)
{
    const struct seed_use *a = left, *b = right;
    const int order = compare_numbers_drawn(a, b);
    return order != 0 ? order : a->is_stated - b->is_stated;
}

static bool fail_same_seed(const struct seed_use *a, const struct seed_use *b, struct error *error)
{
    const char *quote = (double)a->seed < JSON_EXACT_LIMIT ? "" : "\"";
    return fail_key(error, "seed",
                    "'%.150s' and '%.150s' would draw the same numbers, since generator %s has no "
                    "stream; give each tensor its own seed. With \"seed\": %s%" PRIu64
                    "%s in each, the values stay as they are",
                    a->name, b->name, a->generator->name, quote, a->seed, quote);
}

bool seed_list_check(struct seed_list *list, struct error *error)
{
    if (!list->has_inherited)
        return true;
    qsort(list->uses, list->count, sizeof *list->uses, compare_uses);
    const struct seed_use *first = list->uses;
    for (const struct seed_use *use = first; use < list->uses + list->count; use++) {
        if (compare_numbers_drawn(first, use) != 0)
            first = use;
        else if (!first->is_stated && use->source != first->source)
            return fail_same_seed(first, use, error);
    }
    return true;
}

void seed_list_free(struct seed_list *list)
{
    job_refund(list->capacity * sizeof *list->uses);
    free(list->uses);
    *list = (struct seed_list){0};
}
