#include "proto/spec/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/default_env.h"

/* <ctype.h> and strcasecmp follow the host's locale: in Turkish, I is not the capital of i. */
static int to_lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

struct text text_of(const char *string)
{
    return (struct text){string, strlen(string)};
}

struct text text_trim(struct text text)
{
    while (text.length > 0 && is_space(text.data[text.length - 1]))
        text.length--;
    for (; text.length > 0 && is_space(text.data[0]); text.length--)
        text.data++;
    return text;
}

bool text_equals(struct text text, const char *string)
{
    return text.length == strlen(string) &&
           (text.length == 0 || memcmp(text.data, string, text.length) == 0);
}

int text_order(struct text a, struct text b)
{
    const size_t common = a.length < b.length ? a.length : b.length;
    const int order = common > 0 ? memcmp(a.data, b.data, common) : 0;
    if (order != 0 || a.length == b.length)
        return order;
    return a.length < b.length ? -1 : 1;
}

bool same_letters(const char *a, const char *b, size_t length)
{
    for (size_t at = 0; at < length; at++)
        if (to_lower(a[at]) != to_lower(b[at]))
            return false;
    return true;
}

static bool same(struct text a, struct text b)
{
    return a.length == b.length && same_letters(a.data, b.data, a.length);
}

bool text_is(struct text text, const char *word)
{
    return same(text, text_of(word));
}

bool text_names(struct text text, const char *name, const char *aliases)
{
    struct text rest = text_of(aliases ? aliases : ""), alias;
    while (text.length > 0 && text_split(&rest, " ", &alias))
        if (same(text, alias))
            return true;
    return text_is(text, name);
}

bool text_take_prefix(struct text *text, const char *prefix)
{
    size_t length = strlen(prefix);
    if (text->length < length || !same_letters(text->data, prefix, length))
        return false;
    text->data += length;
    text->length -= length;
    return true;
}

bool text_take_suffix(struct text *text, const char *suffix)
{
    size_t length = strlen(suffix);
    if (text->length < length || !same_letters(text->data + text->length - length, suffix, length))
        return false;
    text->length -= length;
    return true;
}

static size_t length_before(struct text text, const char *any_of)
{
    size_t at = 0;
    for (; at < text.length; at++)
        for (const char *c = any_of; *c; c++)
            if (text.data[at] == *c)
                return at;
    return at;
}

bool text_split(struct text *rest, const char *separators, struct text *item)
{
    if (!rest->data)
        return false;
    *item = (struct text){rest->data, length_before(*rest, separators)};
    if (item->length == rest->length)
        *rest = (struct text){NULL, 0};
    else
        *rest = (struct text){rest->data + item->length + 1, rest->length - item->length - 1};
    return true;
}

bool text_has(struct text text, const char *any_of)
{
    return length_before(text, any_of) < text.length;
}

/* The characters that a URL never escapes: RFC 3986, section 2.3. */
static bool is_unreserved(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           (c != '\0' && strchr("-._~", c));
}

void write_percent_encoded(FILE *out, struct text text, const char *kept)
{
    for (size_t at = 0; at < text.length; at++) {
        const char c = text.data[at];
        if (is_unreserved(c) || text_has((struct text){&c, 1}, kept))
            putc_unlocked(c, out);
        else
            fprintf(out, "%%%02X", (unsigned char)c);
    }
}

void make_printable(char *string)
{
    for (char *c = string; *c; c++)
        if (*c < ' ' || *c > '~')
            *c = '?';
}

int hex_digit(char c)
{
    const int lower = to_lower(c);
    if (lower >= '0' && lower <= '9')
        return lower - '0';
    if (lower >= 'a' && lower <= 'f')
        return lower - 'a' + 10;
    return -1;
}

int hex_byte(const char digits[2])
{
    const int high = hex_digit(digits[0]), low = hex_digit(digits[1]);
    if (high < 0 || low < 0)
        return -1;
    return high * 16 + low;
}

/* The bytes of the UTF-8 character at the start, or 0 if there is none: RFC 3629, section 3. */
static size_t character_length(const unsigned char *bytes, size_t available)
{
    static const uint32_t least_code[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    if (bytes[0] < 0x80)
        return 1;
    size_t length = 0; /* as many as the first byte has leading ones */
    while (bytes[0] & 0x80U >> length)
        length++;
    if (length < 2 || length > 4 || length > available)
        return 0;
    uint32_t code = bytes[0] & 0x7fU >> length;
    for (size_t at = 1; at < length; at++) {
        if ((bytes[at] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[at] & 0x3fU);
    }
    const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    if (code < least_code[length] || code > 0x10ffff || is_surrogate)
        return 0;
    return length;
}

bool text_is_utf8(struct text text)
{
    for (size_t at = 0; at < text.length;) {
        const size_t length =
            character_length((const unsigned char *)text.data + at, text.length - at);
        if (length == 0)
            return false;
        at += length;
    }
    return true;
}

/* Not inlined, so that its arithmetic stays between default_env_enter and default_env_leave. */
__attribute__((noinline)) static void write_real(double value, struct digits *digits)
{
    if (isnan(value)) {
        *digits = (struct digits){"nan"};
        return;
    }
    if (fabs(value) < 1e15 && value == floor(value) && !signbit(value)) {
        *digits = integer_digits((int64_t)value);
        return;
    }
    for (int precision = 15; precision <= 17; precision++) {
        snprintf(digits->text, sizeof digits->text, "%.*g", precision, value);
        if (strtod(digits->text, NULL) == value)
            break;
    }
    /* A query string would turn the exponent's '+' into a space. */
    char *plus = strchr(digits->text, '+');
    if (plus)
        memmove(plus, plus + 1, strlen(plus));
}

struct digits real_digits(double value)
{
    struct digits digits;
    const struct host_modes host = default_env_enter();
    write_real(value, &digits);
    default_env_leave(&host);
    return digits;
}

struct shape_text shape_text(const uint64_t *shape, int rank, const char *separator)
{
    struct shape_text joined;
    size_t at = 0;
    joined.text[0] = '\0';
    for (int axis = 0; axis < rank; axis++)
        at += (size_t)snprintf(joined.text + at, sizeof joined.text - at, "%s%" PRIu64,
                               axis ? separator : "", shape[axis]);
    return joined;
}

static bool resize(struct buffer *buffer, size_t capacity)
{
    char *data = realloc(buffer->data, capacity);
    if (!data)
        return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

/* A result of 0 sets the stream's error flag. */
static ssize_t append_bytes(void *context, const char *bytes, size_t length)
{
    struct buffer *buffer = context;
    const size_t needed = buffer->length + length;
    if (needed > buffer->capacity && !resize(buffer, needed + buffer->capacity))
        return 0;
    memcpy(buffer->data + buffer->length, bytes, length);
    buffer->length = needed;
    return (ssize_t)length;
}

static int terminate(void *context)
{
    struct buffer *buffer = context;
    if (!resize(buffer, buffer->length + 1))
        return EOF;
    buffer->data[buffer->length] = '\0';
    return 0;
}

/* open_memstream will not do: when glibc's cannot grow, it drops the bytes, and neither ferror nor
 * fclose says so. */
bool buffer_open(struct buffer *buffer, struct error *error)
{
    *buffer = (struct buffer){0};
    buffer->file = fopencookie(buffer, "w",
                               (cookie_io_functions_t){.write = append_bytes, .close = terminate});
    return buffer->file || fail_memory(error);
}

/* It starts with 8 KiB, so it never has to grow. */
bool buffer_open_short(struct buffer *buffer, struct error *error)
{
    *buffer = (struct buffer){0};
    buffer->file = open_memstream(&buffer->data, &buffer->length);
    return buffer->file || fail_memory(error);
}

size_t buffer_length(struct buffer *buffer)
{
    fflush(buffer->file);
    return buffer->length;
}

bool buffer_finish_if(struct buffer *buffer, bool is_written, struct error *error)
{
    const bool is_complete = is_written && !ferror(buffer->file);
    if (fclose(buffer->file) == 0 && is_complete && buffer->data)
        return true;
    free(buffer->data);
    buffer->data = NULL;
    if (is_written)
        fail_memory(error);
    return false;
}

bool buffer_finish(struct buffer *buffer, struct error *error)
{
    return buffer_finish_if(buffer, true, error);
}
