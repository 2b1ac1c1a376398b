/* Findings as lines. Scripts read the unindented lines, and the expected and found values. */
#include <inttypes.h>
#include <string.h>

#include "client/verify/findings.h"
#include "proto/formats/element.h"
#include "proto/program/log.h"

static void print_label(const char *label)
{
    if (!label)
        return;
    print_plain(label);
    fputs(": ", stdout);
}

static void start_line(const struct findings *findings, const char *tensor)
{
    if (findings->is_set)
        print_label(findings->file);
    print_label(tensor);
}

static void print_value(const char *label, const struct dtype *dtype, const uint8_t *element)
{
    printf("  %s %s (%s)\n", label, element_text(dtype, element).text,
           element_bits(dtype, element).text);
}

static void print_extent(const struct damage *damage, const struct extent *extent)
{
    uint64_t volume = 1;
    printf("  extent [");
    for (int axis = 0; axis < damage->plan->rank; axis++) {
        printf("%s%" PRIu64 ":%" PRIu64, axis > 0 ? ", " : "", extent->low[axis],
               extent->high[axis] + 1);
        volume *= extent->high[axis] + 1 - extent->low[axis];
    }
    printf("], bytes %" PRIu64 ":%" PRIu64 ", with %" PRIu64 " of its %" PRIu64 " elements wrong\n",
           damage_offset(damage, extent->first), damage_offset(damage, extent->last + 1),
           extent->count, volume);
}

static void print_largest(const struct damage *damage)
{
    const struct largest *largest = &damage->largest;
    const bool is_integer = dtype_is_integer(damage->plan->dtype);
    if (!largest->is_known)
        return;
    if (is_integer)
        printf("  largest difference: absolute %" PRIu64, largest->ulps);
    else
        printf("  largest difference: absolute %.6g", largest->absolute);
    printf(" at [%s]", damage_coordinates(damage, largest->index).text);
    if (largest->has_relative)
        printf(", relative %.6g", largest->relative);
    if (!is_integer)
        printf(", %" PRIu64 " in units of the last place", largest->ulps);
    putchar('\n');
}

static void print_details(const struct damage *damage)
{
    for (size_t k = 0; k < damage->extents.count; k++)
        print_extent(damage, &damage->extents.list[k]);
    print_largest(damage);
    if (!dtype_is_integer(damage->plan->dtype))
        printf("  non-finite values: %" PRIu64 " expected, %" PRIu64 " found\n",
               damage->non_finite_expected, damage->non_finite_found);
}

static void print_damage(const struct findings *findings, const char *tensor,
                         const struct damage *damage)
{
    start_line(findings, tensor);
    if (damage->differing == 0) {
        printf("%" PRIu64 " of %" PRIu64 " elements are close, but not identical\n",
               damage->tolerated, damage->elements);
        print_largest(damage);
        return;
    }
    printf("first difference at element %" PRIu64 ", coordinates [%s], byte offset %" PRIu64 "\n",
           damage->first, damage_coordinates(damage, damage->first).text,
           damage_offset(damage, damage->first));
    print_value("expected", damage->plan->dtype, damage->first_expected);
    print_value("found   ", damage->plan->dtype, damage->first_found);
    /* A single wrong element needs no more lines. */
    if (damage->differing + damage->tolerated > 1 ||
        damage->non_finite_expected + damage->non_finite_found > 0)
        print_details(damage);
    start_line(findings, tensor);
    printf("%" PRIu64 " of %" PRIu64 " elements differ\n", damage->differing, damage->elements);
}

static void print_byte_extent(const struct extent *extent, const struct file_location *element)
{
    printf("  extent: bytes %" PRIu64 ":%" PRIu64 ", with %" PRIu64 " of its %" PRIu64 " wrong\n",
           extent->first, extent->last + 1, extent->count, extent->last + 1 - extent->first);
    if (!element->name)
        return;
    fputs("    ", stdout);
    print_label(element->name);
    printf("first difference at element %" PRIu64 ", coordinates [%s]\n", element->element,
           location_coordinates(element).text);
}

static void print_fault(const struct findings *findings, const struct fault *fault,
                        const char *message)
{
    print_label(fault->path);
    start_line(findings, fault->tensor);
    print_plain(message);
    if (fault->original) {
        fputs("; it holds the bytes of ", stdout);
        print_plain(fault->original);
    }
    putchar('\n');
    for (size_t k = 0; fault->damage && k < fault->damage->extents.count; k++)
        print_byte_extent(&fault->damage->extents.list[k], &fault->elements[k]);
}

static void print_verdict(const struct findings *findings, const struct error *error)
{
    if (error || findings_differ(findings))
        return;
    if (findings->is_folder) {
        printf("equal: %" PRIu64 " files, %" PRIu64 " bytes\n", findings->files, findings->bytes);
        return;
    }
    printf("%s: %" PRIu64 " elements\n", findings->tolerated > 0 ? "within tolerance" : "equal",
           findings->elements);
}

const struct findings_style text_style = {
    .fault = print_fault,
    .damage = print_damage,
    .finish = print_verdict,
};
