#include "proto/program/log.h"

#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Takes one byte off the text, or a control character, for which it returns '?'. */
static char take_plain(const char **text)
{
    const unsigned char first = (unsigned char)(*text)[0], second = (unsigned char)(*text)[1];
    const bool is_c1 = first == 0xc2 && second >= 0x80 && second < 0xa0;
    if (is_c1 || strncmp(*text, ENCODED_NUL, 2) == 0) {
        *text += 2;
        return '?';
    }
    *text += 1;
    return (char)(first < ' ' || first == 0x7f ? '?' : first);
}

void print_plain(const char *text)
{
    while (*text)
        putchar(take_plain(&text));
}

/* In one call, so that the lines of several threads do not mix. */
static void write_line(void *prefix, const char *message)
{
    char plain[1024];
    size_t length = 0;
    while (*message && length + 1 < sizeof plain)
        plain[length++] = take_plain(&message);
    plain[length] = '\0';
    warnx("%s%s", (const char *)prefix, plain);
}

const struct logger standard_error_log = {.write = write_line, .context = ""};
const struct logger warning_log = {.write = write_line, .context = "warning: "};
