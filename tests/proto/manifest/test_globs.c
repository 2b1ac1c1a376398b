/* The check of byte pairs never hides a match that fnmatch would find. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "proto/manifest/globs.h"
#include "tests/support/support.h"

static struct error error;
static unsigned seed = 12;

static size_t below(size_t limit)
{
    return (size_t)rand_r(&seed) % limit;
}

static void compose(char *text, const char *const *parts, size_t part_count, size_t most)
{
    *text = '\0';
    for (size_t left = below(most + 1); left > 0; left--)
        text = stpcpy(text, parts[below(part_count)]);
}

static bool check_match(const struct glob_text *glob, const char *name)
{
    const struct glob_text text = glob_of_name(name);
    const bool want = fnmatch(glob->text, name, 0) == 0;
    bool got = false;
    assert_true(glob_match(glob, &text, &got, &error));
    if (got != want)
        print_error("'%s' against '%s'\n", name, glob->text);
    assert_int_equal(got, want);
    return got;
}

static void every_kind_of_bracket(void **state)
{
    (void)state;
    static const char *const parts[] = {
        "[", "[", "[", "]", "]", "a", "b",    "-",         "-",        "!",     "^",    "\\",
        "*", "?", ":", ".", "=", "1", "\xc3", "[:digit:]", "[:none:]", "[.a.]", "[=a=]"};
    static const char *const letters[] = {"[", "]",  "a", "b", "-",   "!",
                                          "^", "\\", ":", "1", "\xc3"};
    size_t matches = 0;
    for (int round = 0; round < 240000; round++) {
        char pattern[128], name[8];
        struct glob_text glob;
        compose(pattern, parts, COUNT_OF(parts), 7);
        assert_true(glob_of_pattern(&glob, pattern, "match", &error));
        check_match(&glob, pattern);
        for (int k = 0; k < 30; k++) {
            compose(name, letters, COUNT_OF(letters), 3);
            matches += check_match(&glob, name);
        }
    }
    assert_true(matches > 100000);
}

static void most_rules_need_no_call_of_fnmatch(void **state)
{
    (void)state;
    const struct glob_text name = glob_of_name("model.layers.31.mlp.experts.207.up_proj.weight");
    size_t calls = 0;
    for (int expert = 0; expert < 300; expert++) {
        char pattern[32];
        struct glob_text glob;
        snprintf(pattern, sizeof pattern, "*.experts.%d.*", expert);
        assert_true(glob_of_pattern(&glob, pattern, "match", &error));
        calls += !(glob.pairs[0] & ~name.pairs[0]) && !(glob.pairs[1] & ~name.pairs[1]);
    }
    assert_in_range(calls, 1, 30);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_bracket),
        cmocka_unit_test(most_rules_need_no_call_of_fnmatch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
