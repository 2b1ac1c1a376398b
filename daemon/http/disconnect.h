/* Whether a client is still there while the server works and sends it nothing.
 *
 * A client that has left looks just like one that has closed only its sending half, as scripts do,
 * until something is sent to it: then the first answers with a reset. */
#pragma once

#include <stdbool.h>

struct MHD_Connection;

/* Starts as all zeros. */
struct presence {
    bool may_be_probed; /* with an interim reply: it speaks HTTP/1.1, and its reply has not begun */
    bool was_probed;
    double closed_since; /* when it was seen closed, with nothing sent to it since; or 0 */
    bool has_left;
};

/* For the connection's own thread, when it is not in the middle of sending. */
bool presence_check(struct presence *presence, struct MHD_Connection *connection);
/* Call it when some of the reply is about to be sent. */
void presence_note_sending(struct presence *presence);
