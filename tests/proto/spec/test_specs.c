/* The cases of specs.txt, whose first lines give its format. Run it from the repository's root. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/cpu.h"
#include "proto/spec/canonical.h"
#include "proto/spec/form.h"
#include "proto/spec/xxh3.h"
#include "tests/support/support.h"

#define SPECS_PATH "tests/proto/spec/specs.txt"
#define LINE_BYTES 2048
#define MAX_TENSOR_BYTES 16384

/* What a query gives. */
struct outcome {
    bool is_accepted;
    char heading[LINE_BYTES]; /* as specs.txt would have it, with a refusal's whole message */
    struct error error;
    uint8_t bytes[MAX_TENSOR_BYTES];
};

static void find_outcome(struct device *device, const char *query, struct outcome *outcome)
{
    struct request request = {0};
    struct plan plan;
    struct error *error = &outcome->error;
    memset(outcome, 0, sizeof *outcome);
    outcome->is_accepted =
        decode_form(&request, text_of(query), error) && request_plan(&request, &plan, error);
    if (!outcome->is_accepted) {
        snprintf(outcome->heading, LINE_BYTES, "%d %s: %s", error->status, error->field,
                 error->detail);
        return;
    }
    char *url = canonical_url(&request, &plan, NULL, error);
    assert_non_null(url);
    snprintf(outcome->heading, LINE_BYTES, "url %s", strchr(url, '?') + 1);
    free(url);
    assert_true(plan.bytes <= MAX_TENSOR_BYTES);
    assert_true(fill_on(device, &plan, 0, plan.count, outcome->bytes, error));
}

static bool matches(struct device *device, const char *heading, const struct outcome *outcome)
{
    if (outcome->is_accepted) {
        if (strcmp(outcome->heading, heading) != 0)
            return false;
        struct outcome canonical;
        find_outcome(device, heading + strlen("url "), &canonical);
        return strcmp(canonical.heading, heading) == 0 &&
               memcmp(canonical.bytes, outcome->bytes, MAX_TENSOR_BYTES) == 0;
    }
    const size_t colon = strcspn(heading, ":");
    if (strncmp(outcome->heading, heading, colon + 1) != 0)
        return false;
    const char *words = heading + colon + 1;
    return strstr(outcome->error.detail, words + strspn(words, " ")) != NULL;
}

static void each_query_gives_what_its_heading_says(void **state)
{
    (void)state;
    struct error error;
    struct device *device = cpu_open(&isas[ISA_COUNT - 1], 1, &error);
    FILE *file = fopen(SPECS_PATH, "re");
    assert_true(device && file);
    char line[LINE_BYTES], heading[LINE_BYTES] = "";
    unsigned cases = 0, failures = 0;
    for (unsigned number = 1; fgets(line, sizeof line, file); number++) {
        assert_non_null(strchr(line, '\n'));
        line[strcspn(line, "\n")] = '\0';
        if (line[0] == '#' || line[0] == '\0')
            continue;
        if (line[0] != ' ') {
            memcpy(heading, line, sizeof heading);
            continue;
        }
        struct outcome outcome;
        find_outcome(device, line + strspn(line, " "), &outcome);
        cases++;
        if (!matches(device, heading, &outcome)) {
            print_error(SPECS_PATH ":%u: gives %s\n", number, outcome.heading);
            failures++;
        }
    }
    fclose(file);
    device_close(device);
    assert_true(cases > 0);
    assert_int_equal(failures, 0);
}

static void each_tag_is_the_hash_of_the_name(void **state)
{
    (void)state;
    for (enum dist dist = 0; dist < DIST_COUNT; dist++) {
        const struct dist_info *row = &dists[dist];
        assert_true(row->name && row->aliases && row->dtypes && row->plan);
        const bool is_tagged = !row->is_pattern && dist != DIST_BITS;
        const uint64_t tag = is_tagged ? xxh3_64(row->name, strlen(row->name)) : 0;
        if (row->tag != tag)
            print_error("the tag of %s must be 0x%016" PRIx64 "\n", row->name, tag);
        assert_int_equal(row->tag, tag);
    }
}

/* With enough keys, the list outgrows an error's `detail`. */
static void an_unknown_key_gets_the_list_of_all_keys(void **state)
{
    (void)state;
    enum key key;
    struct error error;
    assert_false(key_find(text_of("colour"), &key, &error));
    assert_string_equal(strrchr(error.detail, ' ') + 1, key_info(KEY_COUNT - 1)->name);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_query_gives_what_its_heading_says),
        cmocka_unit_test(each_tag_is_the_hash_of_the_name),
        cmocka_unit_test(an_unknown_key_gets_the_list_of_all_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
