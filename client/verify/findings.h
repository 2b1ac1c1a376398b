/* What `verify` finds. Each finding is printed as it is made, as text or as part of one JSON
 * document, and only the totals are kept. */
#pragma once

#include "client/verify/damage.h"
#include "proto/formats/file.h"

/* Any finding but a tensor's wrong values. What does not apply is 0 or NULL. */
struct fault {
    const char *kind; /* docs/command-line.md lists them */
    const char *tensor;

    /* For a folder's file: */
    const char *path;
    const char *original; /* the file whose bytes it has */
    uint64_t files;       /* how many are missing, from `path` to `last` */
    const char *last;
    uint64_t expected_size, found_size; /* if they differ */
    const struct damage *damage;        /* of its bytes */
    /* For each extent, its first wrong element; `name` is NULL if there is none. */
    const struct file_location *elements;
};

/* One way to print. */
struct findings;
struct findings_style {
    void (*fault)(const struct findings *findings, const struct fault *fault, const char *message);
    /* `tensor` may be NULL. */
    void (*damage)(const struct findings *findings, const char *tensor,
                   const struct damage *damage);
    /* `error` is NULL if the check was made. */
    void (*finish)(const struct findings *findings, const struct error *error);
};
extern const struct findings_style text_style, json_style;

struct findings {
    const struct findings_style *style;
    const char *file; /* the file being checked, or NULL */
    bool is_set;      /* there are several files, so each line names its file */
    uint64_t printed; /* findings so far */
    uint64_t tensors, elements, differing, tolerated;
    bool mismatch; /* in anything but values: a length, a shape, a header */

    bool is_folder; /* then bytes are compared, and `differing` counts those */
    uint64_t files, bytes, unreadable;
};

/* Prints and notes a fault. */
void findings_fault(struct findings *findings, const struct fault *fault, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* The same for a fault of findings->file. `name` is the tensor's, or NULL. */
#define mismatch(findings, fault_kind, name, ...)                                                  \
    findings_fault(findings, &(struct fault){.kind = (fault_kind), .tensor = (name)}, __VA_ARGS__)
/* `cause` is an errno. */
void file_unreadable(struct findings *findings, const char *path, int cause);
/* Adds a tensor to the totals, and prints its damage if it has any. */
void findings_add(struct findings *findings, const char *tensor, const struct damage *damage);
bool findings_differ(const struct findings *findings);

/* An element's bits in hexadecimal, as one number. */
struct digits element_bits(const struct dtype *dtype, const uint8_t *element);
/* Where the element with this index starts in the file. */
uint64_t damage_offset(const struct damage *damage, uint64_t index);
/* The element's coordinates, with commas between them. */
struct shape_text damage_coordinates(const struct damage *damage, uint64_t index);
struct shape_text location_coordinates(const struct file_location *location);
