/* The token and the certificate, read again on SIGHUP. For the main thread only. */
#pragma once

#include "daemon/core/server.h"

/* Logs what it did. Whatever cannot be read stays as it was. */
void secrets_reload(struct server *server);
