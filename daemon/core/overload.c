#include "daemon/core/overload.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernels/base/clock.h"
#include "proto/program/log.h"

#define BACK_OFF_US 10000
#define REQUEST_WAIT_MS 20

void overload_log(const struct error *error)
{
    static _Atomic double quiet_until;
    const double now = seconds_now();
    double until = quiet_until;
    if (now >= until && atomic_compare_exchange_strong(&quiet_until, &until, now + 1))
        log_message(&standard_error_log, "refusing requests: %s", error->detail);
}

void overload_back_off(void)
{
    if (errno != EMFILE && errno != ENFILE && errno != ENOMEM && errno != ENOBUFS)
        return;
    struct error error;
    fail(&error, STATUS_BUSY, "the server cannot take a connection: %s", strerror(errno));
    overload_log(&error);
    usleep(BACK_OFF_US);
}

void overload_hang_up(int fd)
{
    char request[32 << 10];
    poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, REQUEST_WAIT_MS);
    shutdown(fd, SHUT_RDWR);
    recv(fd, request, sizeof request, MSG_DONTWAIT);
}
