/* The HTTP client: its settings (client.c), address (address.c) and downloads (fetch.c). */
#pragma once

#include <curl/curl.h>

#include "client/lib/common.h"

#define DEFAULT_TIMEOUT_S 60

struct tw_client {
    CURL *curl;
    char *address;       /* as given */
    char *base;          /* what a path is appended to */
    uint32_t patience_s; /* for a daemon that is away in mid-download */
    char cause[CURL_ERROR_SIZE];
};

/* Whether the URL's host is this machine by its spelling alone: no name is looked up. A URL that
 * cannot be parsed counts too, so that nothing goes to a proxy by mistake. */
bool address_is_local(const char *url);
