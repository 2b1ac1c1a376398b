/* /healthz */
#include <string.h>

#include "daemon/http/reply_file.h"
#include "daemon/routes/routes.h"

bool route_health(struct exchange *exchange, struct error *error)
{
    const struct device *lost = engine_lost_device(&exchange->server->engine);
    if (lost)
        return fail(error, STATUS_BUSY, "%s has failed, and needs a restart", lost->name);
    if (exchange->server->draining)
        return fail(error, STATUS_BUSY, "the server is shutting down");
    return reply_text(exchange, "text/plain", strdup("ok\n"), strlen("ok\n"), error);
}
