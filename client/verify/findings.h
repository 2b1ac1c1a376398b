/* What `verify` finds. Each finding is printed as it is made, as text or as part of one JSON
 * document, and only the totals are kept. */
#pragma once

#include "client/verify/damage.h"
#include "proto/spec/text.h"

/* A fault of one of a folder's files. What does not apply is 0 or NULL. */
struct file_fault {
    const char *kind, *path;
    const char *original; /* the file whose bytes it has */
    uint64_t files;       /* of a run that is missing, which ends with `last` */
    const char *last;
    uint64_t expected_size, found_size; /* if they differ */
    const struct extents *extents;      /* of bytes */
    uint64_t differing;
};

/* One way to print. `tensor` may be NULL. */
struct findings;
struct findings_style {
    void (*fault)(const struct findings *findings, const char *kind, const char *tensor,
                  const char *message);
    void (*damage)(const struct findings *findings, const char *tensor,
                   const struct damage *damage);
    void (*file_fault)(const struct findings *findings, const struct file_fault *fault,
                       const char *message);
    /* `error` is NULL if the check was made. */
    void (*finish)(const struct findings *findings, const struct error *error);
};
extern const struct findings_style text_style, json_style;

struct findings {
    const struct findings_style *style;
    const char *file; /* the one being checked, or NULL */
    bool is_set;      /* there are several, so each line names its own */
    uint64_t printed; /* findings so far */
    uint64_t tensors, elements, differing, tolerated;
    bool mismatch; /* in anything but values: a length, a shape, a header */

    bool is_folder; /* then bytes are compared, and `differing` counts those */
    uint64_t files, bytes, unreadable;
};

/* Prints and notes a fault that is not in the values. docs/verify.md lists the kinds. */
void mismatch(struct findings *findings, const char *kind, const char *tensor, const char *format,
              ...) __attribute__((format(printf, 4, 5)));
/* The same for a folder's file. */
void file_mismatch(struct findings *findings, const struct file_fault *fault, const char *format,
                   ...) __attribute__((format(printf, 3, 4)));
/* `cause` is an errno. */
void file_unreadable(struct findings *findings, const char *path, int cause);
/* Adds a tensor to the totals, and prints its damage if it has any. */
void findings_add(struct findings *findings, const char *tensor, const struct damage *damage);
bool findings_differ(const struct findings *findings);

/* An element's bits in hexadecimal, as one number. */
struct digits element_bits(const struct dtype *dtype, const uint8_t *element);
/* Where the element with this index starts in the file. */
uint64_t damage_offset(const struct damage *damage, uint64_t index);
/* Its coordinates, with commas between them. */
struct shape_text damage_coordinates(const struct damage *damage, uint64_t index);
