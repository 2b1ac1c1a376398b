#include "daemon/http/overload.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernels/base/clock.h"
#include "proto/program/log.h"

#define REQUEST_WAIT_MS 20

static int reserve = -1;

void log_shortage(const struct error *error)
{
    static _Atomic double quiet_until;
    const double now = seconds_now();
    double until = quiet_until;
    if (now >= until && atomic_compare_exchange_strong(&quiet_until, &until, now + 1))
        log_message(&standard_error_log, "refusing requests: %s", error->detail);
}

void reserve_descriptor(void)
{
    if (reserve < 0)
        reserve = open("/", O_PATH | O_CLOEXEC);
}

void refuse_client(int fd, const struct error *error, refusal_fn *refuse, void *context)
{
    char request[32 << 10];
    log_shortage(error);
    refuse(context, fd, error);
    poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, REQUEST_WAIT_MS);
    shutdown(fd, SHUT_RDWR);
    recv(fd, request, sizeof request, MSG_DONTWAIT);
}

void refuse_waiting_client(int listener, refusal_fn *refuse, void *context)
{
    if (errno != EMFILE && errno != ENFILE)
        return;
    struct error error;
    fail(&error, STATUS_BUSY, "the server cannot take a connection: %s", strerror(errno));
    if (reserve >= 0)
        close(reserve);
    reserve = -1;
    const int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0) {
        refuse_client(fd, &error, refuse, context);
        close(fd);
    } else { /* another thread got the descriptor, and the listener would stay ready */
        log_shortage(&error);
        usleep(1000);
    }
    reserve_descriptor();
}
