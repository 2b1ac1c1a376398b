/* Prints the engine's tables for python_tables.py. A line is a table's name, and then one row as
 * column=value pairs, with tabs between them. */
#include <stdio.h>

#include "client/python/native/dlpack_types.h"
#include "kernels/core/generator.h"
#include "proto/spec/keys.h"

static const char *const roles[] = {
    [ROLE_DISTRIBUTION] = "distribution",
    [ROLE_GEOMETRY] = "geometry",
    [ROLE_POSITION] = "position",
    [ROLE_OVERLAY] = "overlay",
    [ROLE_QUANT] = "quant",
};

static const char *const syntaxes[] = {
    [SYNTAX_NUMBER] = "number",   [SYNTAX_WORD] = "word", [SYNTAX_WORDS] = "words",
    [SYNTAX_EXTENTS] = "extents", [SYNTAX_LIST] = "list",
};

static void print_key(enum key key)
{
    const struct key_info *info = key_info(key);
    printf("keys\tname=%s\taliases=%s\thelp=%s\n", info->name, info->aliases, info->help);
}

static void print_param(const struct param_info *param)
{
    printf("params\tname=%s\trole=%s\tsyntax=%s\twords=", param->key.name, roles[param->role],
           param->words == truth_words ? "truth" : syntaxes[param->syntax]);
    for (const struct word *word = param->words; word && word->name; word++)
        printf("%s %s ", word->name, word->aliases);
    putchar('\n');
}

int main(void)
{
    printf("limits\tmax_list=%d\n", MAX_LIST);
    for (const struct dtype *dtype = dtypes; dtype < dtypes + DTYPE_COUNT; dtype++)
        printf("dtypes\tname=%s\taliases=%s\tsize=%u\tdlpack_code=%d\tlanes=%d\tnpy=%s\n",
               dtype->name, dtype->aliases, dtype->size, dlpack_type(dtype).code,
               dlpack_type(dtype).lanes, dtype->npy);
    for (const struct dist_info *dist = dists; dist < dists + DIST_COUNT; dist++)
        printf("dists\tname=%s\taliases=%s\n", dist->name, dist->aliases);
    for (enum key key = 0; key < KEY_COUNT; key++)
        print_key(key);
    for (const struct param_info *param = params; param < params + PARAM_COUNT; param++)
        print_param(param);
    for (size_t k = 0; generators[k]; k++)
        printf("generators\tname=%s\thas_stream=%d\n", generators[k]->name,
               generators[k]->has_stream);
    return 0;
}
