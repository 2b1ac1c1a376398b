/* Listening sockets. */
#pragma once

#include <sys/un.h>

#include "kernels/error.h"

struct listener {
    int fd; /* -1 once closed or handed on */
    char url[128];
    char path[sizeof((struct sockaddr_un){0}).sun_path]; /* a socket file that is ours to remove */
};

/* HOST:PORT or unix:PATH. */
bool listener_open(struct listener *listener, const char *address, struct error *error);
/* With mode 0660. Replaces a socket file that nobody listens on. */
bool listener_open_unix(struct listener *listener, const char *path, int type, struct error *error);
void listener_close(struct listener *listener);
