/* Text as users type it, and as we write it back. Nothing here depends on the locale. */
#pragma once

#include <stdio.h>

#include "kernels/core/spec.h"

/* Borrowed, and not terminated. */
struct text {
    const char *data;
    size_t length;
};

#define UTF8_BOM "\xef\xbb\xbf"

/* For quoting the start of a text in a message: printf(QUOTED, QUOTE(text)). */
#define QUOTED "'%.*s'"
#define QUOTE(text) (int)((text).length < 60 ? (text).length : 60), (text).data

struct text text_of(const char *string);
struct text text_trim(struct text text);
bool text_equals(struct text text, const char *string);
/* Below, at or above zero, in the order of their bytes. */
int text_order(struct text a, struct text b);
/* The next five ignore the case of ASCII letters. */
bool same_letters(const char *a, const char *b, size_t length);
bool text_is(struct text text, const char *word);
/* Whether the text is the name, or one of the space-separated aliases, which may be NULL. */
bool text_names(struct text text, const char *name, const char *aliases);
bool text_take_prefix(struct text *text, const char *prefix);
bool text_take_suffix(struct text *text, const char *suffix);
/* Takes the item before the first separator off *rest. False once the last item is taken. */
bool text_split(struct text *rest, const char *separators, struct text *item);
bool text_has(struct text text, const char *any_of);
bool text_is_utf8(struct text text);
/* Percent-encodes all but ASCII letters, digits and the characters of `-._~` and `kept`. */
void write_percent_encoded(FILE *out, struct text text, const char *kept);
/* Puts '?' for each byte that is not printable ASCII, so that the string can go in a header. */
void make_printable(char *string);
/* The value of one hex digit, or of two; -1 for any other character. */
int hex_digit(char c);
int hex_byte(const char digits[2]);

/* The fewest digits that read back as the same float64. */
struct digits real_digits(double value);

/* Extents joined by a separator. */
struct shape_text {
    char text[MAX_RANK * 22 + 1];
};
struct shape_text shape_text(const uint64_t *shape, int rank, const char *separator);

/* A growing buffer, written through `file`. Writes need no check, since buffer_finish fails if one
 * did. It must not move while it is open. */
struct buffer {
    FILE *file;
    char *data;
    size_t length, capacity;
};
bool buffer_open(struct buffer *buffer, struct error *error);
/* For under 8 KiB. The stream stays out of libc's list of open streams, so it takes no global lock,
 * and neither a host's exit nor a forked child flushes it. */
bool buffer_open_short(struct buffer *buffer, struct error *error);
/* The bytes so far, while it is open. */
size_t buffer_length(struct buffer *buffer);
/* Leaves `data`, terminated, for the caller to free; on failure, NULL. */
bool buffer_finish(struct buffer *buffer, struct error *error);
/* The same after a writer that may have failed. If the writer failed, its error stays and `data` is
 * NULL. */
bool buffer_finish_if(struct buffer *buffer, bool is_written, struct error *error);
