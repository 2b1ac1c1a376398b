#include "daemon/http/disconnect.h"

#include <poll.h>

#include "daemon/http/mhd_internals.h"
#include "kernels/base/clock.h"

#define PROBE_AFTER_S 0.1   /* so that most replies need no probe */
#define GIVE_UP_AFTER_S 2.0 /* for a client that cannot be probed */

static bool is_there(struct disconnect *disconnect, struct MHD_Connection *connection)
{
    struct pollfd socket = {.fd = mhd_socket(connection), .events = POLLRDHUP};
    if (poll(&socket, 1, 0) <= 0)
        return true;
    if (socket.revents & (POLLHUP | POLLERR))
        return false;
    const double now = seconds_now();
    if (disconnect->closed_since == 0)
        disconnect->closed_since = now;
    if (!disconnect->may_be_probed)
        return now - disconnect->closed_since < GIVE_UP_AFTER_S;
    if (!disconnect->was_probed && now - disconnect->closed_since >= PROBE_AFTER_S) {
        mhd_send_interim(connection);
        disconnect->was_probed = true;
    }
    return true;
}

bool disconnect_detect(struct disconnect *disconnect, struct MHD_Connection *connection)
{
    if (!disconnect->has_left)
        disconnect->has_left = !is_there(disconnect, connection);
    return disconnect->has_left;
}

void disconnect_note_sending(struct disconnect *disconnect)
{
    disconnect->may_be_probed = false;
    disconnect->closed_since = 0;
}
