/* Listening sockets. */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "kernels/base/error.h"

struct listener {
    int fd; /* -1 while it is not open */
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
        char terminated[sizeof(struct sockaddr_un) + 1];
    } socket;
    socklen_t length;
    char address[128]; /* HOST:PORT or unix:PATH */
    bool owns_file;
};

struct address_text {
    char text[INET6_ADDRSTRLEN + 32];
};

/* Who is at the other end of an accepted socket: HOST:PORT, or "pid N" on a Unix socket. `address`
 * is what accept gave, and may be NULL for a Unix socket. */
struct address_text peer_text(int fd, const struct sockaddr *address);

/* Takes the sockets that systemd passed, telling them apart by type. A listener with no such socket
 * stays closed. */
bool listeners_inherit(struct listener *http, struct listener *share, struct error *error);

/* These two only set the address. */
bool listener_resolve(struct listener *listener, const char *address, struct error *error);
bool listener_at_path(struct listener *listener, const char *path, struct error *error);
/* Whether only this host can connect. */
bool listener_is_local(const struct listener *listener);
bool listener_is_unix(const struct listener *listener);
/* Loopback has no congestion, yet a host whose default is BBR paces it with timers, which costs a
 * stream a quarter of its speed. So there, connections use Reno, which every kernel has. */
void listener_stop_pacing(const struct listener *listener);

/* A socket file gets mode 0660, and replaces a stale socket file. */
bool listener_open(struct listener *listener, int type, struct error *error);
/* Removes the socket file if we made it. Never shuts the socket down: systemd may hold it too. */
void listener_close(struct listener *listener);
