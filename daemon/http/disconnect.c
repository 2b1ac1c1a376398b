#include "daemon/http/disconnect.h"

#include <poll.h>

#include "daemon/http/mhd_internals.h"
#include "kernels/base/clock.h"

#define PROBE_AFTER_S 0.1   /* so that most replies begin with no interim one */
#define GIVE_UP_AFTER_S 2.0 /* where nothing can be sent to find out */

static bool is_there(struct presence *presence, struct MHD_Connection *connection)
{
    struct pollfd socket = {.fd = bypass_socket(connection), .events = POLLRDHUP};
    if (poll(&socket, 1, 0) <= 0)
        return true;
    if (socket.revents & (POLLHUP | POLLERR))
        return false;
    const double now = seconds_now();
    if (presence->closed_since == 0)
        presence->closed_since = now;
    if (!presence->may_be_probed)
        return now - presence->closed_since < GIVE_UP_AFTER_S;
    if (!presence->was_probed && now - presence->closed_since >= PROBE_AFTER_S) {
        bypass_send_interim(connection);
        presence->was_probed = true;
    }
    return true;
}

bool presence_check(struct presence *presence, struct MHD_Connection *connection)
{
    if (!presence->has_left && !is_there(presence, connection))
        presence->has_left = true;
    return !presence->has_left;
}

void presence_note_sending(struct presence *presence)
{
    presence->may_be_probed = false;
    presence->closed_since = 0;
}
