/* Whether a client is still there while the server works and sends it nothing.
 *
 * A client that has left looks like a client that has closed only its sending half, as scripts do.
 * Sending something tells them apart: a client that has left answers with a reset. */
#pragma once

#include <stdbool.h>

struct MHD_Connection;

/* Starts as all zeros. */
struct disconnect {
    bool may_be_probed; /* with "100 Continue": it speaks HTTP/1.1, and has no reply yet */
    bool was_probed;
    double closed_since; /* when it was seen closed, with nothing sent to it since; or 0 */
    bool has_left;
};

/* Sets and returns has_left. For the connection's own thread, between sends. */
bool disconnect_detect(struct disconnect *disconnect, struct MHD_Connection *connection);
/* Call it when some of the reply is about to be sent. */
void disconnect_note_sending(struct disconnect *disconnect);
