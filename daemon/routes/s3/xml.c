#include "daemon/routes/s3/s3.h"

#include <string.h>

#define DECLARATION "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
#define REPLACEMENT "\xef\xbf\xbd"

/* The bytes of the first character, or 0 if XML 1.0 does not allow it. */
static size_t allowed_length(struct text text)
{
    const unsigned char first = (unsigned char)text.data[0];
    if (first < 0x80)
        return first >= ' ' || first == '\t' || first == '\n' || first == '\r' ? 1 : 0;
    for (size_t length = 2; length <= 4 && length <= text.length; length++) {
        const struct text character = {text.data, length};
        if (text_equals(character, "\xef\xbf\xbe") || text_equals(character, "\xef\xbf\xbf"))
            return 0;
        if (text_is_utf8(character))
            return length;
    }
    return 0;
}

/* Takes a character off a text that is not empty, and gives the XML for it: at most five bytes. */
static struct text take_character(struct text *text)
{
    const struct text character = {text->data, allowed_length(*text)};
    const size_t taken = character.length > 0 ? character.length : 1;
    *text = (struct text){text->data + taken, text->length - taken};
    if (character.length == 0)
        return text_of(REPLACEMENT);
    switch (character.data[0]) {
    case '&':
        return text_of("&amp;");
    case '<':
        return text_of("&lt;");
    case '>':
        return text_of("&gt;");
    case '\r': /* which a parser would read as a newline */
        return text_of("&#13;");
    default:
        return character;
    }
}

bool xml_can_hold(struct text value)
{
    while (value.length > 0) {
        if (allowed_length(value) == 0)
            return false;
        take_character(&value);
    }
    return true;
}

void xml_begin(FILE *out, const char *root)
{
    fprintf(out, DECLARATION "<%s xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">", root);
}

void xml_end(FILE *out, const char *root)
{
    fprintf(out, "</%s>\n", root);
}

void xml_element(FILE *out, const char *tag, struct text value)
{
    fprintf(out, "<%s>", tag);
    while (value.length > 0) {
        const struct text written = take_character(&value);
        fwrite_unlocked(written.data, 1, written.length, out);
    }
    fprintf(out, "</%s>", tag);
}

static const char *code_of(const struct error *error)
{
    if (error->code)
        return error->code;
    switch (error->status) {
    case STATUS_INVALID:
        return "InvalidArgument";
    case STATUS_FORBIDDEN:
        return "AccessDenied";
    case STATUS_NOT_FOUND:
        return "NoSuchKey";
    case STATUS_TIMEOUT:
        return "RequestTimeout";
    case STATUS_PRECONDITION_FAILED:
        return "PreconditionFailed";
    case STATUS_TOO_LARGE:
        return "EntityTooLarge";
    case STATUS_BAD_RANGE:
        return "InvalidRange";
    case STATUS_HEAD_TOO_LARGE:
        return "RequestHeaderSectionTooLarge";
    case STATUS_UNAVAILABLE:
        return "NotImplemented";
    case STATUS_BUSY:
        return "SlowDown";
    default:
        return "InternalError";
    }
}

static void write_error(const struct error *error, char body[ERROR_BODY_BYTES])
{
    char *end = stpcpy(body, DECLARATION "<Error><Code>");
    end = stpcpy(end, code_of(error));
    end = stpcpy(end, "</Code><Message>");
    for (struct text rest = text_of(error->detail); rest.length > 0;) {
        const struct text written = take_character(&rest);
        end = mempcpy(end, written.data, written.length);
    }
    stpcpy(end, "</Message></Error>\n");
}

const struct error_form s3_error_form = {.media_type = XML_MEDIA_TYPE, .write = write_error};
