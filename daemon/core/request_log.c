#include "daemon/core/request_log.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "proto/spec/text.h"
#include "proto/wire/json_build.h"

static struct digits timestamp(void)
{
    struct digits stamp;
    struct timespec now;
    struct tm parts;
    clock_gettime(CLOCK_REALTIME, &now);
    const size_t at =
        strftime(stamp.text, sizeof stamp.text, "%FT%T", gmtime_r(&now.tv_sec, &parts));
    snprintf(stamp.text + at, sizeof stamp.text - at, ".%03ldZ", now.tv_nsec / 1000000);
    return stamp;
}

/* Whether the text ends as "X-Amz-Signature=" does, or as that does once a client has escaped the
 * whole query. An access key counts too, since some users put the token there. */
static bool ends_in_secrets_name(struct text text)
{
    static const char *const names[] = {"Signature", "Credential", "AccessKeyId", "Token"};
    if (!text_take_suffix(&text, "=") && !text_take_suffix(&text, "%3D"))
        return false;
    if (text_take_suffix(&text, "continuation-token"))
        return false;
    for (size_t k = 0; k < COUNT_OF(names); k++)
        if (text_take_suffix(&text, names[k]))
            return true;
    return false;
}

static json_t *target_without_secrets(const char *target)
{
    struct buffer kept;
    struct error ignored;
    if (!buffer_open(&kept, &ignored))
        return NULL;
    for (size_t at = 0; target[at];) {
        putc_unlocked(target[at++], kept.file);
        if (ends_in_secrets_name((struct text){target, at})) {
            fputs("REDACTED", kept.file);
            at += strcspn(target + at, "&");
        }
    }
    json_t *json = buffer_finish(&kept, &ignored) ? text_json(kept.data) : NULL;
    free(kept.data);
    return json;
}

/* In one write, and with an escape for DEL, the one control character that JSON lets through. */
static void write_line(const char *line)
{
    char *escaped = malloc(strlen(line) * strlen("\\u007F") + 1), *end = escaped;
    if (!escaped)
        return;
    for (const char *c = line; *c; c++) {
        if (*c == '\x7f')
            end = stpcpy(end, "\\u007F");
        else
            *end++ = *c;
    }
    fwrite(escaped, 1, (size_t)(end - escaped), stderr);
    free(escaped);
}

void request_log(const struct outcome *outcome, double seconds)
{
    json_t *entry = json_put(json_object(), "time", json_string(timestamp().text));
    entry = json_put(entry, "peer", text_json(outcome->peer.text));
    entry = json_put(entry, "method", text_json(outcome->method));
    entry = json_put(entry, "target", target_without_secrets(outcome->target));
    if (outcome->range && outcome->range[0])
        entry = json_put(entry, "range", text_json(outcome->range));
    entry = json_put(entry, "status", json_integer(outcome->status));
    entry = json_put(entry, "bytes", json_integer((json_int_t)outcome->sent_bytes));
    entry = json_put(entry, "seconds", json_real(seconds));
    entry = json_put(entry, "complete", json_boolean(outcome->complete));
    size_t length = 0;
    char *line =
        json_line(entry, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(4), &length);
    if (line)
        write_line(line);
    free(line);
    json_decref(entry);
}
