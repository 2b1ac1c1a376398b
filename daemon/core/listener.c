#include "daemon/core/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "proto/spec/values.h"

static struct address_text ip_text(const struct sockaddr *address)
{
    const bool is_v6 = address->sa_family == AF_INET6;
    char host[INET6_ADDRSTRLEN + 16] = "", port[8] = "";
    getnameinfo(address, is_v6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in), host,
                sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    struct address_text joined;
    snprintf(joined.text, sizeof joined.text, is_v6 ? "[%s]:%s" : "%s:%s", host, port);
    return joined;
}

struct address_text peer_text(int fd, const struct sockaddr *address)
{
    if (address && address->sa_family != AF_UNIX)
        return ip_text(address);
    struct address_text peer;
    struct ucred process = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &process, &(socklen_t){sizeof process});
    snprintf(peer.text, sizeof peer.text, "pid %d", process.pid);
    return peer;
}

bool listener_is_unix(const struct listener *listener)
{
    return listener->socket.any.sa_family == AF_UNIX;
}

/* Asks an open socket for its address, since the kernel replaces port 0. */
static void describe(struct listener *listener)
{
    if (listener->fd >= 0) {
        listener->length = sizeof listener->socket.local;
        getsockname(listener->fd, &listener->socket.any, &listener->length);
    }
    if (listener_is_unix(listener))
        snprintf(listener->address, sizeof listener->address, "unix:%.108s",
                 listener->socket.local.sun_path);
    else
        snprintf(listener->address, sizeof listener->address, "%s",
                 ip_text(&listener->socket.any).text);
}

bool listeners_inherit(struct listener *http, struct listener *share, struct error *error)
{
    const int count = sd_listen_fds(1);
    for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + count; fd++) {
        struct listener *listener = NULL;
        if (sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, 1) > 0)
            listener = http;
        else if (sd_is_socket(fd, AF_UNIX, SOCK_SEQPACKET, 1) > 0)
            listener = share;
        if (!listener || listener->fd >= 0)
            return fail(
                error, STATUS_INVALID,
                "systemd may pass one ListenStream and one ListenSequentialPacket, no more");
        listener->fd = fd;
        fcntl(fd, F_SETFL, O_NONBLOCK);
        describe(listener);
    }
    return true;
}

bool listener_at_path(struct listener *listener, const char *path, struct error *error)
{
    struct sockaddr_un *local = &listener->socket.local;
    if (!*path || strlen(path) >= sizeof local->sun_path)
        return fail(error, STATUS_INVALID, "a socket's path must have 1 to %zu bytes: '%s'",
                    sizeof local->sun_path - 1, path);
    local->sun_family = AF_UNIX;
    memcpy(local->sun_path, path, strlen(path) + 1);
    listener->length = sizeof *local;
    describe(listener);
    return true;
}

bool listener_resolve(struct listener *listener, const char *address, struct error *error)
{
    if (strncmp(address, "unix:", 5) == 0)
        return listener_at_path(listener, address + 5, error);
    const char *colon = strrchr(address, ':');
    int128 port = 0;
    if (!colon || colon == address ||
        !parse_integer(text_of(colon + 1), "", 0, 65535, &port, error))
        return fail(error, STATUS_INVALID,
                    "'%s' is not an address such as 127.0.0.1:7470, [::1]:7470 or unix:PATH",
                    address);
    struct text name = text_trim((struct text){address, (size_t)(colon - address)});
    text_take_prefix(&name, "http://");
    if (text_take_prefix(&name, "["))
        text_take_suffix(&name, "]");
    char host[NI_MAXHOST];
    snprintf(host, sizeof host, "%.*s", (int)name.length, name.data);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = NULL;
    const int result = getaddrinfo(host, integer_digits(port).text, &hints, &found);
    if (result != 0)
        return fail(error, STATUS_INVALID, "cannot listen on %s: %s", address,
                    gai_strerror(result));
    listener->length = found->ai_addrlen;
    memcpy(&listener->socket, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    describe(listener);
    return true;
}

bool listener_is_local(const struct listener *listener)
{
    const struct in6_addr *v6 = &listener->socket.v6.sin6_addr;
    switch (listener->socket.any.sa_family) {
    case AF_INET:
        return ntohl(listener->socket.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    case AF_INET6:
        return IN6_IS_ADDR_LOOPBACK(v6) ||
               (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
    default:
        return listener_is_unix(listener);
    }
}

void listener_stop_pacing(const struct listener *listener)
{
    if (listener_is_local(listener) && !listener_is_unix(listener))
        setsockopt(listener->fd, IPPROTO_TCP, TCP_CONGESTION, "reno", strlen("reno"));
}

static bool clear_path(const struct listener *listener, int type, struct error *error)
{
    const char *path = listener->socket.local.sun_path;
    struct stat file;
    if (lstat(path, &file) != 0)
        return true;
    if (!S_ISSOCK(file.st_mode))
        return fail(error, STATUS_INVALID, "cannot listen on %s: it exists and is not a socket",
                    path);
    const int probe = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connect(probe, &listener->socket.any, listener->length) != 0 && errno == ECONNREFUSED)
        unlink(path);
    close(probe);
    return true;
}

bool listener_open(struct listener *listener, int type, struct error *error)
{
    const sa_family_t family = listener->socket.any.sa_family;
    if (family == AF_UNIX && !clear_path(listener, type, error))
        return false;
    listener->fd = socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    const bool bound =
        listener->fd >= 0 &&
        setsockopt(listener->fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(listener->fd, &listener->socket.any, listener->length) == 0;
    listener->owns_file = bound && family == AF_UNIX;
    if (!bound || (listener->owns_file && chmod(listener->socket.local.sun_path, 0660) != 0) ||
        listen(listener->fd, SOMAXCONN) != 0)
        return fail(error, STATUS_INTERNAL, "cannot listen on %s: %s%s", listener->address,
                    strerror(errno),
                    errno == EADDRINUSE ? "; stop the program that has it, or choose another" : "");
    describe(listener);
    return true;
}

void listener_close(struct listener *listener)
{
    if (listener->owns_file)
        unlink(listener->socket.local.sun_path);
    listener->owns_file = false;
    if (listener->fd >= 0)
        close(listener->fd);
    listener->fd = -1;
}
