/* proto/spec without libraries, and in somebody else's process. LOCPATH holds the locales. */
#include <ctype.h>
#include <fenv.h>
#include <jansson.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "proto/spec/canonical.h"
#include "proto/spec/form.h"
#include "proto/spec/values.h"
#include "proto/spec/xxh3.h"
#include "tests/support/host_modes.h"
#include "tests/support/support.h"

static void xxh3_is_libxxhashs_at_every_length(void **state)
{
    (void)state;
    for (size_t length = 0; length <= 4200; length++) {
        uint8_t *memory = calloc(length + 1, 1);
        uint8_t *bytes = memory + 1; /* unaligned, with no slack */
        for (size_t at = 0; at < length; at++)
            bytes[at] = (uint8_t)random_below(256);
        const uint64_t seeds[] = {0, random_below(UINT64_MAX)};
        for (size_t k = 0; k < COUNT_OF(seeds); k++) {
            const XXH128_hash_t expected = XXH3_128bits_withSeed(bytes, length, seeds[k]);
            const struct hash128 got = xxh3_128_seeded(bytes, length, seeds[k]);
            assert_int_equal(got.low, expected.low64);
            assert_int_equal(got.high, expected.high64);
            assert_int_equal(xxh3_64_seeded(bytes, length, seeds[k]),
                             XXH3_64bits_withSeed(bytes, length, seeds[k]));
        }
        free(memory);
    }
}

static void compare_utf8(const uint8_t *bytes, size_t length)
{
    const struct text text = {(const char *)bytes, length};
    json_t *string = json_stringn(text.data, text.length);
    assert_int_equal(text_is_utf8(text), string != NULL);
    json_decref(string);
}

/* The first two bytes decide a character's length and range. Of the others, only the kind counts.
 */
static void utf8_is_what_jansson_accepts(void **state)
{
    (void)state;
    static const uint8_t edges[] = {0x00, 0x7f, 0x80, 0xbf, 0xc0, 0xc2, 0xff};
    for (unsigned start = 0; start < 1 << 16; start++) {
        uint8_t bytes[4] = {(uint8_t)(start >> 8), (uint8_t)start};
        for (size_t third = 0; third < COUNT_OF(edges); third++) {
            bytes[2] = edges[third];
            for (size_t fourth = 0; fourth < COUNT_OF(edges); fourth++) {
                bytes[3] = edges[fourth];
                compare_utf8(bytes, 4);
            }
            compare_utf8(bytes, 3);
        }
        compare_utf8(bytes, 2);
        compare_utf8(bytes, 1);
    }
}

static void note_error(FILE *out, const struct error *error)
{
    fprintf(out, "%d %s %s\n", (int)error->status, error->field, error->detail);
}

static void note_request(FILE *out, bool decoded, const struct request *request,
                         struct error *error)
{
    struct plan plan;
    if (!decoded || !request_plan(request, &plan, error)) {
        note_error(out, error);
        return;
    }
    char *url = canonical_url(request, &plan, "cpu", error);
    char *query = complete_query(request, &plan, error);
    fprintf(out, "%s %s\n", url, query);
    free(url);
    free(query);
}

static void note_forms(FILE *out)
{
    static const char *const forms[] = {
        "shape=3&low=0.1&high=0.3&dtype=float64",
        "SHAPE=3&DIST=UNIFORM&MIN=1&DTYPE=INT8&HIGH=9&DEVICE=MIG-000102030405060708090A0B0C0D0E0F",
        "shape=TORCH.SIZE([3])&dist=normal&mean=1e-310&stddev=0.7&dtype=float64",
        "shape=3&dist=constant&value=-INFINITY",
        "shape=3&name=I%C3%A9%C4%B0&format=safetensors",
        "dist=range&start=0.6&stop=0.9&step=0.1",
        "shape=3&low=0,5",
        "shape=3&low=1e-400",
        "shape=3&high=1e400",
        "shape=3&seed=0.3",
        "shape=2.7",
        "shape=3&slice=0.1:",
        "shape=3&d%DDst=bits",
        "shape=3&low=%E7",
        "shape=3&low=0.7&high=0.1",
    };
    for (size_t k = 0; k < COUNT_OF(forms); k++) {
        struct request request = {0};
        struct error error;
        note_request(out, decode_form(&request, text_of(forms[k]), &error), &request, &error);
    }
}

static void note_reals(FILE *out)
{
    static const double reals[] = {0.1, 0.3, -2.5, 1e-310, 5e-324, 1e23, 1.2345678e300, 7};
    static const enum key keys[] = {KEY_SEED, KEY_OF_PARAM(PARAM_VALUE)};
    for (size_t k = 0; k < COUNT_OF(reals); k++) {
        fprintf(out, "%s\n", real_digits(reals[k]).text);
        for (size_t key = 0; key < COUNT_OF(keys); key++) {
            struct request request = {0};
            struct error error;
            const bool decoded = decode_pair(&request, text_of("shape=1"), &error) &&
                                 decode_pair(&request, text_of("DIST=CONSTANT"), &error) &&
                                 decode_pair(&request, text_of("dtype=float64"), &error) &&
                                 request_set_real(&request, keys[key], reals[k], &error);
            note_request(out, decoded, &request, &error);
        }
    }
}

/* The parsers that flags and file headers call without a request. */
static void note_values(FILE *out)
{
    struct error error = {0};
    struct number number = {0};
    int128 whole = 0;
    uint64_t shape[MAX_RANK], bits = 0;
    int rank = 0;
    parse_number(text_of("0.3"), "key", &number, &error);
    memcpy(&bits, &number.real, sizeof bits);
    fprintf(out, "%s\n", integer_digits(bits).text);
    parse_integer(text_of("0.3"), "key", 0, 9, &whole, &error);
    note_error(out, &error);
    parse_extents(text_of("2x0.1"), "key", shape, &rank, &error);
    note_error(out, &error);
}

static void note_comparisons(FILE *out)
{
    struct error error;
    enum key key = 0;
    const bool found = key_find(text_of("DISTRIBUTION"), &key, &error);
    fprintf(out, "%d %d\n", found, (int)key);
    for (int byte = 1; byte < 256; byte++) {
        const char c = (char)byte;
        struct text one = {&c, 1}, front = one, back = one;
        fprintf(out, "%d%d%d%d%zu%d ", text_is(one, "i"), text_names(one, "x", "y I"),
                text_take_prefix(&front, "i"), text_take_suffix(&back, "I"), text_trim(one).length,
                hex_digit(c));
    }
}

/* What every entry point gives, as text. Free it. */
static char *transcript(void)
{
    struct buffer buffer;
    struct error error;
    assert_true(buffer_open(&buffer, &error));
    note_forms(buffer.file);
    note_reals(buffer.file);
    note_values(buffer.file);
    note_comparisons(buffer.file);
    assert_true(buffer_finish(&buffer, &error));
    return buffer.data;
}

static void compare_in_modes(const char *expected, const char *locale, int rounding, bool flush)
{
    assert_non_null(setlocale(LC_ALL, locale));
    fesetround(rounding);
    if (flush)
        flush_to_zero();
    char *found = transcript();
    const bool floats_stayed = fegetround() == rounding && flushes_to_zero() == flush;
    const bool locale_stayed =
        uselocale((locale_t)0) == LC_GLOBAL_LOCALE && strcmp(setlocale(LC_ALL, NULL), locale) == 0;
    fesetenv(FE_DFL_ENV);
    setlocale(LC_ALL, "C");
    assert_string_equal(found, expected);
    assert_true(floats_stayed && locale_stayed);
    free(found);
}

static void the_hosts_modes_change_nothing_and_stay(void **state)
{
    (void)state;
    static const char *const locales[] = {"C", "de_DE.UTF-8", "tr_TR.ISO-8859-9"};
    static const int roundings[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    char *expected = transcript();
    assert_non_null(strstr(expected, "&low=0.1&high=0.3&"));
    for (size_t k = 0; k < COUNT_OF(locales); k++) {
        for (size_t r = 0; r < COUNT_OF(roundings); r++) {
            compare_in_modes(expected, locales[k], roundings[r], false);
            compare_in_modes(expected, locales[k], roundings[r], true);
        }
    }
    free(expected);
}

static void the_locales_are_as_odd_as_intended(void **state)
{
    (void)state;
    assert_non_null(setlocale(LC_ALL, "de_DE.UTF-8"));
    assert_string_equal(localeconv()->decimal_point, ",");
    assert_non_null(setlocale(LC_ALL, "tr_TR.ISO-8859-9"));
    assert_int_not_equal(tolower('I'), 'i');
    setlocale(LC_ALL, "C");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(xxh3_is_libxxhashs_at_every_length),
        cmocka_unit_test(utf8_is_what_jansson_accepts),
        cmocka_unit_test(the_hosts_modes_change_nothing_and_stay),
        cmocka_unit_test(the_locales_are_as_odd_as_intended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
