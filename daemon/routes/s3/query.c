#include "daemon/routes/s3/s3.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "proto/spec/form.h"

static bool keep(void *context, struct text name, struct text value, struct error *error)
{
    (void)error;
    struct s3_query *query = context;
    query->parameters[query->count++] =
        (struct s3_parameter){.name = name, .value = value.data ? value : text_of("")};
    return true;
}

bool s3_query_parse(struct s3_query *query, struct text sent, struct error *error)
{
    *query = (struct s3_query){0};
    if (sent.length == 0)
        return true;
    size_t most = 1;
    for (size_t at = 0; at < sent.length; at++)
        most += sent.data[at] == '&';
    /* The decoded texts follow the parameters. */
    query->parameters = malloc(most * sizeof *query->parameters + sent.length);
    if (!query->parameters)
        return fail_memory(error);
    if (form_parse(sent, (char *)(query->parameters + most), keep, query, error))
        return true;
    s3_query_free(query);
    return error_add_context(error, "the query");
}

void s3_query_free(struct s3_query *query)
{
    free(query->parameters);
    *query = (struct s3_query){0};
}

static int compare_parameters(const void *first, const void *second)
{
    const struct s3_parameter *a = first, *b = second;
    const int order = text_order(a->name, b->name);
    return order != 0 ? order : text_order(a->value, b->value);
}

void s3_query_sort(struct s3_query *query)
{
    if (query->count > 0)
        qsort(query->parameters, query->count, sizeof *query->parameters, compare_parameters);
}

bool s3_query_has(const struct s3_query *query, const char *name)
{
    for (size_t k = 0; k < query->count; k++)
        if (text_equals(query->parameters[k].name, name))
            return true;
    return false;
}

bool s3_query_text(const struct s3_query *query, const char *name, struct text *value,
                   struct error *error)
{
    bool was_found = false;
    *value = text_of("");
    for (size_t k = 0; k < query->count; k++) {
        const struct s3_parameter *parameter = &query->parameters[k];
        if (!text_equals(parameter->name, name))
            continue;
        if (was_found && text_order(*value, parameter->value) != 0)
            return fail_key(error, name, "is given twice");
        *value = parameter->value;
        was_found = true;
    }
    return true;
}

bool s3_query_number(const struct s3_query *query, const char *name, unsigned most,
                     unsigned *number, struct error *error)
{
    struct text digits;
    if (!s3_query_text(query, name, &digits, error))
        return false;
    uint64_t value = 0;
    for (size_t at = 0; at < digits.length; at++) {
        if (!isdigit((unsigned char)digits.data[at]))
            return fail_key(error, name, "must be a whole number, not " QUOTED, QUOTE(digits));
        value = min_u64(10 * value + (uint64_t)(digits.data[at] - '0'), most);
    }
    if (digits.length > 0)
        *number = (unsigned)value;
    return true;
}
