#include "daemon/listener.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/values.h"

static bool fail_listen(struct error *error, const char *address)
{
    return fail(error, STATUS_INTERNAL, "cannot listen on %s: %s%s", address, strerror(errno),
                errno == EADDRINUSE ? "; stop the program that has it, or choose another" : "");
}

/* Names the socket as the system bound it, with the port that port 0 became. */
static void describe(struct listener *listener)
{
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_storage room;
    } address = {.room = {0}};
    socklen_t length = sizeof address;
    char host[INET6_ADDRSTRLEN + 16] = "", port[8] = "";
    getsockname(listener->fd, &address.any, &length);
    if (address.any.sa_family == AF_UNIX) {
        snprintf(listener->url, sizeof listener->url, "unix:%.108s", address.local.sun_path);
        return;
    }
    getnameinfo(&address.any, length, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(listener->url, sizeof listener->url,
             address.any.sa_family == AF_INET6 ? "http://[%s]:%s" : "http://%s:%s", host, port);
}

static bool is_stale(const struct sockaddr_un *address, int type)
{
    int probe = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool stale = connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 &&
                 errno == ECONNREFUSED;
    close(probe);
    return stale;
}

bool listener_open_unix(struct listener *listener, const char *path, int type, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct stat file;
    *listener = (struct listener){.fd = -1};
    if (!*path || strlen(path) >= sizeof address.sun_path)
        return fail(error, STATUS_INVALID, "a socket's path must have 1 to %zu bytes: '%s'",
                    sizeof address.sun_path - 1, path);
    memcpy(address.sun_path, path, strlen(path));
    if (lstat(path, &file) == 0 && !S_ISSOCK(file.st_mode))
        return fail(error, STATUS_INVALID, "cannot listen on %s: it exists and is not a socket", path);
    if (is_stale(&address, type))
        unlink(path);
    listener->fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener->fd < 0 || bind(listener->fd, (struct sockaddr *)&address, sizeof address) != 0)
        return fail_listen(error, path);
    memcpy(listener->path, address.sun_path, sizeof listener->path);
    if (chmod(path, 0660) != 0 || listen(listener->fd, SOMAXCONN) != 0)
        return fail_listen(error, path);
    describe(listener);
    return true;
}

static bool resolve(const char *address, struct addrinfo **found, struct error *error)
{
    const char *colon = strrchr(address, ':');
    int128 port = 0;
    if (!colon || colon == address || !parse_whole(text_of(colon + 1), "", 0, 65535, &port, error))
        return fail(error, STATUS_INVALID,
                    "'%s' is not an address such as 127.0.0.1:7470, [::1]:7470 or unix:PATH", address);
    struct text name = {address, (size_t)(colon - address)};
    text_take_prefix(&name, "http://");
    if (text_take_prefix(&name, "["))
        text_take_suffix(&name, "]");
    char host[NI_MAXHOST];
    snprintf(host, sizeof host, "%.*s", (int)name.length, name.data);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int result = getaddrinfo(host, whole_digits(port).text, &hints, found);
    return result == 0 ||
           fail(error, STATUS_INVALID, "cannot listen on %s: %s", address, gai_strerror(result));
}

bool listener_open(struct listener *listener, const char *address, struct error *error)
{
    if (strncmp(address, "unix:", 5) == 0)
        return listener_open_unix(listener, address + 5, SOCK_STREAM, error);
    struct addrinfo *found = NULL;
    *listener = (struct listener){.fd = -1};
    if (!resolve(address, &found, error) || !found)
        return false;
    listener->fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool ok = listener->fd >= 0 &&
              setsockopt(listener->fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
              bind(listener->fd, found->ai_addr, found->ai_addrlen) == 0 &&
              listen(listener->fd, SOMAXCONN) == 0;
    if (ok)
        describe(listener);
    else
        fail_listen(error, address);
    freeaddrinfo(found);
    return ok;
}

void listener_close(struct listener *listener)
{
    if (listener->fd >= 0)
        close(listener->fd);
    if (listener->path[0])
        unlink(listener->path);
    listener->fd = -1;
    listener->path[0] = '\0';
}
