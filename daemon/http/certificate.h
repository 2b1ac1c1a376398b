/* The server's TLS certificate, which can be replaced while it runs. A process has one. */
#pragma once

#include <gnutls/abstract.h>

#include "kernels/base/error.h"

/* For the main thread. If it fails, the old certificate stays. */
bool certificate_load(const char *chain_path, const char *key_path, struct error *error);
/* What GnuTLS calls for each handshake. */
gnutls_certificate_retrieve_function2 certificate_retrieve;
/* Once no connection is left. */
void certificates_free(void);
