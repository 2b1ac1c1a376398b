#include "client/lib/client.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

static tw_status check_option(CURLcode result)
{
    return result == CURLE_OK ? TW_OK : failure(TW_ERROR_SYSTEM, "%s", curl_easy_strerror(result));
}

static tw_status bypass_proxies(tw_client *client)
{
    const CURLcode result = curl_easy_setopt(client->curl, CURLOPT_PROXY, "");
    return result == CURLE_OUT_OF_MEMORY ? out_of_memory() : TW_OK;
}

/* The libcurl that a wheel brings along does not know where this host keeps its certificates. */
static const char *default_ca_file(void)
{
    static const char *const bundles[] = {
        "/etc/ssl/certs/ca-certificates.crt", /* Debian, Ubuntu, Arch, Alpine */
        "/etc/pki/tls/certs/ca-bundle.crt",   /* Red Hat */
        "/etc/ssl/ca-bundle.pem",             /* SUSE */
    };
    const char *named = getenv("SSL_CERT_FILE");
    if (named)
        return named;
    for (size_t k = 0; k < sizeof bundles / sizeof *bundles; k++) {
        if (access(bundles[k], R_OK) == 0)
            return bundles[k];
    }
    return NULL;
}

static tw_status configure(tw_client *client, const char *url)
{
    const bool is_unix = strncmp(url, "unix:", 5) == 0;
    const char *ca_file = default_ca_file();
    if (strstr(url, "://") && strncasecmp(url, "http://", 7) != 0 &&
        strncasecmp(url, "https://", 8) != 0 && !is_unix)
        return failure(TW_ERROR_ARGUMENT, "'%s' is not an http://, https:// or unix: address", url);
    client->curl = curl_easy_init();
    client->address = strdup(url);
    client->base = strdup(is_unix ? "http://localhost" : url);
    if (!client->curl || !client->address || !client->base)
        return out_of_memory();
    for (size_t end = strlen(client->base); end > 0 && client->base[end - 1] == '/'; end--)
        client->base[end - 1] = '\0';
    curl_easy_setopt(client->curl, CURLOPT_ERRORBUFFER, client->cause);
    curl_easy_setopt(client->curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(client->curl, CURLOPT_BUFFERSIZE, 512L << 10);
    curl_easy_setopt(client->curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    tw_client_set_timeout(client, DEFAULT_TIMEOUT_S);
    /* A proxy could not reach this machine's loopback. */
    if (address_is_local(client->base) && bypass_proxies(client) != TW_OK)
        return TW_ERROR_SYSTEM;
    if (is_unix)
        return check_option(curl_easy_setopt(client->curl, CURLOPT_UNIX_SOCKET_PATH, url + 5));
    return ca_file ? tw_client_set_ca_file(client, ca_file) : TW_OK;
}

tw_status tw_client_open(const char *url, tw_client **client)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!url || !client)
        return missing_argument(__func__);
    pthread_once(&once, start_curl);
    *client = calloc(1, sizeof **client);
    if (!*client)
        return out_of_memory();
    const tw_status status = configure(*client, url);
    if (status != TW_OK) {
        tw_client_close(*client);
        *client = NULL;
    }
    return status;
}

tw_status tw_client_set_token(tw_client *client, const char *token)
{
    if (!client || !token)
        return missing_argument(__func__);
    if (strpbrk(token, " \t\r\n"))
        return failure(TW_ERROR_ARGUMENT, "a token holds no spaces or line breaks");
    /* Without TLS a proxy would read the token. */
    if (strncasecmp(client->base, "https://", 8) != 0 && bypass_proxies(client) != TW_OK)
        return TW_ERROR_SYSTEM;
    curl_easy_setopt(client->curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    return check_option(curl_easy_setopt(client->curl, CURLOPT_XOAUTH2_BEARER, token));
}

tw_status tw_client_set_ca_file(tw_client *client, const char *path)
{
    if (!client || !path)
        return missing_argument(__func__);
    return check_option(curl_easy_setopt(client->curl, CURLOPT_CAINFO, path));
}

tw_status tw_client_set_timeout(tw_client *client, uint32_t seconds)
{
    if (!client)
        return missing_argument(__func__);
    client->patience_s = seconds > 0 ? seconds : DEFAULT_TIMEOUT_S;
    curl_easy_setopt(client->curl, CURLOPT_LOW_SPEED_TIME, (long)seconds);
    return check_option(curl_easy_setopt(client->curl, CURLOPT_CONNECTTIMEOUT, (long)seconds));
}

void tw_client_close(tw_client *client)
{
    if (!client)
        return;
    curl_easy_cleanup(client->curl);
    free(client->address);
    free(client->base);
    free(client);
}
