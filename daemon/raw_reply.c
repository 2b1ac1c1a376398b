#include "daemon/raw_reply.h"

#include <ctype.h>
#include <gnutls/gnutls.h>
#include <string.h>
#include <sys/socket.h>

#include "proto/problem.h"

void raw_problem(int fd, void *tls, const struct error *error, const char *reason, bool with_body)
{
    char phrase[256], body[6 * sizeof *error], reply[sizeof phrase + sizeof body + 256];
    snprintf(phrase, sizeof phrase, "%s", reason);
    for (char *c = phrase; *c; c++)
        if (!isprint((unsigned char)*c))
            *c = '?';
    struct problem problem;
    problem_from(&problem, error);
    const int length = (int)json_dumpb(problem.json, body, sizeof body, JSON_INDENT(2));
    json_decref(problem.json);
    snprintf(reply, sizeof reply,
             "HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Type: application/problem+json\r\n"
             "Content-Length: %d\r\nVary: Accept\r\n\r\n%.*s",
             (int)error->status, phrase, length, with_body ? length : 0, body);
    if (tls)
        gnutls_record_send(tls, reply, strlen(reply));
    else
        send(fd, reply, strlen(reply), MSG_DONTWAIT | MSG_NOSIGNAL);
}
