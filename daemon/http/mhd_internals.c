#include "daemon/http/mhd_internals.h"

#include <gnutls/gnutls.h>
#include <microhttpd.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#include "daemon/http/conditions.h"
#include "proto/wire/problem.h"

#define LINE_END_BYTES ((size_t)2)
#define PHRASE_BYTES 256

int mhd_socket(struct MHD_Connection *connection)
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

/* The library parses in place, so dropped text leaves a gap between two lines. This stops there. */
static enum MHD_Result skip_header(void *context, enum MHD_ValueKind kind, const char *name,
                                   const char *value)
{
    (void)kind;
    const char **end = context;
    if ((uintptr_t)name - (uintptr_t)*end > LINE_END_BYTES)
        return MHD_NO;
    *end = value + strlen(value);
    return MHD_YES;
}

bool mhd_has_dropped_text(struct MHD_Connection *connection, const char *method,
                          size_t target_length, const char *version)
{
    if (MHD_get_version()[0] != '0') /* at run time, since both series have one soname */
        return false;
    const size_t head_bytes =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size;
    const char *end = version + strlen(version);
    MHD_get_connection_values(connection, MHD_HEADER_KIND, skip_header, (void *)&end);
    return version != method + strlen(method) + 1 + target_length + 1 ||
           method + head_bytes > end + 2 * LINE_END_BYTES;
}

static void send_text(int fd, void *tls, const char *text)
{
    if (tls)
        gnutls_record_send(tls, text, strlen(text));
    else
        send(fd, text, strlen(text), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void mhd_send_interim(struct MHD_Connection *connection)
{
    send_text(mhd_socket(connection), tls_session(connection), "HTTP/1.1 100 Continue\r\n\r\n");
}

/* With no memory for the problem, the body is empty. */
static void write_problem(const struct error *error, char body[ERROR_BODY_BYTES])
{
    struct problem problem;
    problem_from(&problem, error);
    const size_t length = json_dumpb(problem.json, body, ERROR_BODY_BYTES, JSON_INDENT(2));
    json_decref(problem.json);
    body[length < ERROR_BODY_BYTES ? length : 0] = '\0';
}

static size_t send_error(int fd, void *tls, const struct error_form *form,
                         const struct error *error, const char *reason, bool with_body)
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
    return with_body ? strlen(body) : 0;
}

size_t mhd_reply_with_cause(struct MHD_Connection *connection, const struct error *error,
                            bool with_body)
{
    return send_error(mhd_socket(connection), tls_session(connection), NULL, error, error->detail,
                      with_body);
}

size_t mhd_reply_early(struct MHD_Connection *connection, const struct error_form *form,
                       const struct error *error)
{
    const int fd = mhd_socket(connection);
    const size_t sent =
        send_error(fd, tls_session(connection), form, error, status_title(error->status), true);
    shutdown(fd, SHUT_RDWR);
    return sent;
}

void mhd_reply_on_socket(int fd, const struct error_form *form, const struct error *error)
{
    send_error(fd, NULL, form, error, status_title(error->status), true);
}

/* libmicrohttpd shuts down every socket that it has served before closing it. */
bool mhd_was_never_served(int fd)
{
    return send(fd, "", 0, MSG_DONTWAIT | MSG_NOSIGNAL) == 0;
}
