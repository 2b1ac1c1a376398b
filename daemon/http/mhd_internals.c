#include "daemon/http/mhd_internals.h"

#include <gnutls/gnutls.h>
#include <microhttpd.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#include "daemon/http/conditions.h"
#include "proto/wire/problem.h"

#define LINE_END ((uintptr_t)2)
#define PHRASE_BYTES 256

int bypass_socket(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

/* NULL without TLS. */
static void *tls_session(struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *tls =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    return tls ? tls->tls_session : NULL;
}

/* Releases before 1.0 cut a line at a NUL, and glue a folded line to the wrong place. They parse in
 * place, so either shows as a gap between the end of one line's text and the start of the next. */
struct gaps {
    const char *end; /* of the last line's text */
    bool found;
};

static bool has_gap(const char *end, const char *next, uintptr_t allowed)
{
    return (uintptr_t)next - (uintptr_t)end > allowed;
}

static enum MHD_Result look_for_gap(void *context, enum MHD_ValueKind kind, const char *name,
                                    const char *value)
{
    (void)kind;
    struct gaps *gaps = context;
    if (has_gap(gaps->end, name, LINE_END))
        gaps->found = true;
    gaps->end = value + strlen(value);
    return MHD_YES;
}

const char *bypass_find_dropped_text(struct MHD_Connection *connection,
                                     const struct request_line *line)
{
    if (MHD_get_version()[0] != '0') /* as it runs, since the two have one soname */
        return NULL;
    const size_t head_bytes =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size;
    struct gaps gaps = {.end = line->version + strlen(line->version)};
    MHD_get_connection_values(connection, MHD_HEADER_KIND, look_for_gap, &gaps);
    if (has_gap(gaps.end, line->method + head_bytes, 2 * LINE_END))
        return "the request holds a NUL, or a folded header";
    if (has_gap(line->method + strlen(line->method), line->target, 1) ||
        has_gap(line->target_end, line->version, 1))
        return "the request line holds a NUL, or a stray space";
    return gaps.found ? "a header holds a NUL, or is folded over lines" : NULL;
}

static void send_text(int fd, void *tls, const char *text)
{
    if (tls)
        gnutls_record_send(tls, text, strlen(text));
    else
        send(fd, text, strlen(text), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void bypass_send_interim(struct MHD_Connection *connection)
{
    send_text(bypass_socket(connection), tls_session(connection), "HTTP/1.1 100 Continue\r\n\r\n");
}

/* It allocates nothing but the problem, and does without that if it must. */
static void write_problem(const struct error *error, char body[ERROR_BODY_BYTES])
{
    struct problem problem;
    problem_from(&problem, error);
    const size_t length = json_dumpb(problem.json, body, ERROR_BODY_BYTES, JSON_INDENT(2));
    json_decref(problem.json);
    body[length < ERROR_BODY_BYTES ? length : 0] = '\0';
}

static void send_error(int fd, void *tls, const struct error_form *form, const struct error *error,
                       const char *reason, bool with_body)
{
    static const struct error_form problem = {.media_type = "application/problem+json",
                                              .write = write_problem};
    if (!form)
        form = &problem;
    char phrase[PHRASE_BYTES], body[ERROR_BODY_BYTES], reply[PHRASE_BYTES + ERROR_BODY_BYTES + 320];
    snprintf(phrase, sizeof phrase, "%s", reason);
    make_printable(phrase);
    form->write(error, body);
    snprintf(reply, sizeof reply,
             "HTTP/1.1 %u %s\r\nDate: %s\r\nConnection: close\r\nContent-Type: %s\r\n"
             "Content-Length: %zu\r\nVary: Accept\r\nX-Content-Type-Options: nosniff\r\n%s\r\n%s",
             error->status, phrase, http_date(time(NULL)).text, form->media_type, strlen(body),
             error->status == STATUS_BUSY ? "Retry-After: 1\r\n" : "", with_body ? body : "");
    send_text(fd, tls, reply);
}

void bypass_reply_with_cause(struct MHD_Connection *connection, const struct error *error,
                             bool with_body)
{
    send_error(bypass_socket(connection), tls_session(connection), NULL, error, error->detail,
               with_body);
}

void bypass_reply_early(struct MHD_Connection *connection, const struct error_form *form,
                        const struct error *error)
{
    const int fd = bypass_socket(connection);
    send_error(fd, tls_session(connection), form, error, status_title(error->status), true);
    shutdown(fd, SHUT_RDWR);
}

void bypass_reply_on_socket(int fd, const struct error_form *form, const struct error *error)
{
    send_error(fd, NULL, form, error, status_title(error->status), true);
}

/* libmicrohttpd shuts a socket down before it closes one that it has served. */
bool bypass_was_never_served(int fd)
{
    return send(fd, "", 0, MSG_DONTWAIT | MSG_NOSIGNAL) == 0;
}
