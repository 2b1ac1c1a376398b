/* Compiled globs agree with libc's fnmatch, which released manifests were matched by. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "proto/manifest/globs.h"
#include "tests/support/support.h"

#define GLOBS 12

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

static void check_first(char texts[GLOBS][1024], const struct globs *globs, const char *name)
{
    size_t want = 0, got = 0;
    while (want < GLOBS && fnmatch(texts[want], name, 0) != 0)
        want++;
    assert_true(globs_match(globs, name, &got, &error));
    if (got == NO_GLOB)
        got = GLOBS;
    if (got != want)
        print_error("'%s' against '%s'\n", name, texts[got < want ? got : want]);
    assert_int_equal(got, want);
}

static void compare(const char *const *parts, size_t part_count, size_t glob_parts,
                    const char *const *letters, size_t letter_count, size_t name_letters,
                    int rounds)
{
    for (int round = 0; round < rounds; round++) {
        char texts[GLOBS][1024], name[1024];
        struct globs globs = {0};
        for (size_t k = 0; k < GLOBS; k++) {
            do
                compose(texts[k], parts, part_count, glob_parts);
            while (strlen(texts[k]) < 3);
            assert_true(globs_add(&globs, texts[k], &error));
        }
        for (int k = 0; k < 30; k++) {
            compose(name, letters, letter_count, name_letters);
            check_first(texts, &globs, name);
            check_first(texts, &globs, texts[k % GLOBS]);
        }
        globs_free(&globs);
    }
}

static void every_kind_of_bracket(void **state)
{
    (void)state;
    static const char *const parts[] = {
        "[", "[", "[", "]", "]", "a", "b",    "-",         "-",        "!",     "^",    "\\",
        "*", "?", ":", ".", "=", "1", "\xc3", "[:digit:]", "[:none:]", "[.a.]", "[=a=]"};
    static const char *const letters[] = {"[", "]",  "a", "b", "-",   "!",
                                          "^", "\\", ":", "1", "\xc3"};
    compare(parts, COUNT_OF(parts), 7, letters, COUNT_OF(letters), 3, 20000);
}

static void globs_that_span_blocks(void **state)
{
    (void)state;
    static const char *const parts[] = {"a*", "b*", "?", "*", "[ab]", "[!a]*", "ab*"};
    static const char *const letters[] = {"a", "b"};
    compare(parts, COUNT_OF(parts), 150, letters, COUNT_OF(letters), 120, 300);
}

static void the_automaton_is_no_larger_than_a_name_can_use(void **state)
{
    (void)state;
    static char glob[20502] = "*";
    struct globs globs = {0};
    memset(glob + 1, '[', 500);
    memset(glob + 501, 'b', 20000);
    assert_true(globs_add(&globs, glob, &error));
    assert_in_range(globs.state_count, 1, 1025);
    assert_null(globs.odd);
    globs_free(&globs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_bracket),
        cmocka_unit_test(globs_that_span_blocks),
        cmocka_unit_test(the_automaton_is_no_larger_than_a_name_can_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
