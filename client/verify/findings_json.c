/* Findings as one JSON document. It is printed as it grows, so that memory stays flat and
 * integers from 2^63 up stay exact. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "client/verify/findings.h"
#include "proto/formats/element.h"
#include "proto/program/log.h"

/* Prints the first character, and returns its length. A byte that is not UTF-8 becomes U+FFFD. */
static size_t print_character(const char *text)
{
    if ((unsigned char)*text < ' ' || *text == 0x7f) {
        printf("\\u%04x", (unsigned)*text);
        return 1;
    }
    if (*text == '"' || *text == '\\')
        putchar('\\');
    for (size_t length = 1; length <= strnlen(text, 4); length++) {
        if (text_is_utf8((struct text){text, length})) {
            fwrite(text, 1, length, stdout);
            return length;
        }
    }
    fputs("\\ufffd", stdout);
    return 1;
}

/* Each of these three prints a member that is not its object's first. */
static void print_text(const char *key, const char *text)
{
    printf(", \"%s\": %s", key, text ? "\"" : "null");
    if (!text)
        return;
    while (*text)
        text += print_character(text);
    putchar('"');
}

static void print_count(const char *key, uint64_t count)
{
    printf(", \"%s\": %" PRIu64, key, count);
}

static void print_real(const char *key, double value)
{
    printf(", \"%s\": %s", key, isinf(value) ? "\"inf\"" : real_digits(value).text);
}

/* Only in a tensor's name does ENCODED_NUL stand for U+0000. In a path it is two bad bytes. */
static void print_tensor_name(const char *name)
{
    printf(", \"tensor\": %s", name ? "\"" : "null");
    if (!name)
        return;
    while (*name) {
        if (strncmp(name, ENCODED_NUL, strlen(ENCODED_NUL)) == 0) {
            fputs("\\u0000", stdout);
            name += strlen(ENCODED_NUL);
        } else {
            name += print_character(name);
        }
    }
    putchar('"');
}

static void start_finding(const struct findings *findings, const struct fault *fault)
{
    fputs(findings->printed == 0 ? "{\"findings\": [" : ",", stdout);
    printf("\n  {\"kind\": \"%s\"", fault->kind);
    print_text("file", fault->path ? fault->path : findings->file);
    print_tensor_name(fault->tensor);
}

static void print_first(const struct damage *damage)
{
    const struct dtype *dtype = damage->plan->dtype;
    if (damage->differing == 0) {
        fputs(", \"first\": null", stdout);
        return;
    }
    printf(", \"first\": {\"coordinates\": [%s]", damage_coordinates(damage, damage->first).text);
    print_count("element", damage->first);
    print_count("byte_offset", damage_offset(damage, damage->first));
    printf(", \"expected\": %s", element_text(dtype, damage->first_expected).text);
    printf(", \"found\": %s", element_text(dtype, damage->first_found).text);
    print_text("expected_bits", element_bits(dtype, damage->first_expected).text);
    print_text("found_bits", element_bits(dtype, damage->first_found).text);
    putchar('}');
}

static void print_location(const struct file_location *location)
{
    if (!location->name) {
        print_text("first", NULL);
        return;
    }
    printf(", \"first\": {\"coordinates\": [%s]", location_coordinates(location).text);
    print_count("element", location->element);
    print_tensor_name(location->name);
    putchar('}');
}

static void print_box(const struct extent *extent, int rank)
{
    fputs("\"coordinates\": [", stdout);
    for (int axis = 0; axis < rank; axis++)
        printf("%s[%" PRIu64 ", %" PRIu64 "]", axis > 0 ? ", " : "", extent->low[axis],
               extent->high[axis] + 1);
    fputs("], ", stdout);
}

/* `elements` is as in struct fault, or NULL for a tensor's extents. */
static void print_extents(const struct damage *damage, const struct file_location *elements)
{
    fputs(", \"extents\": [", stdout);
    for (size_t k = 0; k < damage->extents.count; k++) {
        const struct extent *extent = &damage->extents.list[k];
        fputs(k > 0 ? ", {" : "{", stdout);
        if (!elements)
            print_box(extent, damage->plan->rank);
        printf("\"bytes\": [%" PRIu64 ", %" PRIu64 "]", damage_offset(damage, extent->first),
               damage_offset(damage, extent->last + 1));
        print_count("differing", extent->count);
        if (elements)
            print_location(&elements[k]);
        putchar('}');
    }
    putchar(']');
}

static void print_largest(const struct damage *damage)
{
    const struct largest *largest = &damage->largest;
    if (!largest->is_known) {
        fputs(", \"largest\": null", stdout);
        return;
    }
    printf(", \"largest\": {\"coordinates\": [%s]",
           damage_coordinates(damage, largest->index).text);
    if (dtype_is_integer(damage->plan->dtype))
        print_count("absolute", largest->ulps);
    else
        print_real("absolute", largest->absolute);
    if (largest->has_relative)
        print_real("relative", largest->relative);
    else
        print_text("relative", NULL);
    print_count("ulps", largest->ulps);
    putchar('}');
}

static void print_damage(const struct findings *findings, const char *tensor,
                         const struct damage *damage)
{
    const struct plan *plan = damage->plan;
    const char *kind = damage->differing > 0 ? "values" : "close";
    start_finding(findings, &(struct fault){.kind = kind, .tensor = tensor});
    print_text("dtype", plan->dtype->name);
    printf(", \"shape\": [%s]", shape_text(plan->shape, plan->rank, ", ").text);
    print_count("elements", damage->elements);
    print_count("differing", damage->differing);
    print_count("tolerated", damage->tolerated);
    print_first(damage);
    print_extents(damage, NULL);
    print_largest(damage);
    printf(", \"non_finite\": {\"expected\": %" PRIu64 ", \"found\": %" PRIu64 "}}",
           damage->non_finite_expected, damage->non_finite_found);
}

static void print_fault(const struct findings *findings, const struct fault *fault,
                        const char *message)
{
    start_finding(findings, fault);
    print_text("message", message);
    if (fault->original)
        print_text("holds", fault->original);
    if (fault->last) {
        print_count("files", fault->files);
        print_text("last", fault->last);
    }
    if (fault->expected_size != fault->found_size) {
        print_count("expected_size", fault->expected_size);
        print_count("found_size", fault->found_size);
    }
    if (fault->damage) {
        print_count("differing", fault->damage->differing);
        print_extents(fault->damage, fault->elements);
    }
    putchar('}');
}

static const char *verdict(const struct findings *findings, const struct error *error)
{
    if (error)
        return "not_checked";
    if (findings_differ(findings))
        return "different";
    return findings->tolerated > 0 ? "within_tolerance" : "equal";
}

static void print_verdict(const struct findings *findings, const struct error *error)
{
    fputs(findings->printed == 0 ? "{\"findings\": []" : "\n]", stdout);
    print_text("result", verdict(findings, error));
    print_text("error", error ? error->detail : NULL);
    if (findings->is_folder) {
        print_count("files", findings->files);
        print_count("bytes", findings->bytes);
        print_count("differing", findings->differing);
    } else {
        print_count("tensors", findings->tensors);
        print_count("elements", findings->elements);
        print_count("differing", findings->differing);
        print_count("tolerated", findings->tolerated);
    }
    puts("}");
}

const struct findings_style json_style = {
    .fault = print_fault,
    .damage = print_damage,
    .finish = print_verdict,
};
