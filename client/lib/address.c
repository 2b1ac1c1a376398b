#include "client/lib/client.h"

#include <arpa/inet.h>
#include <string.h>

static bool is_local_ipv4(struct in_addr address)
{
    const uint32_t number = ntohl(address.s_addr);
    return number >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET || number == INADDR_ANY;
}

static bool is_local_ipv6(const struct in6_addr *address)
{
    if (IN6_IS_ADDR_V4MAPPED(address))
        return is_local_ipv4((struct in_addr){.s_addr = address->s6_addr32[3]});
    return IN6_IS_ADDR_LOOPBACK(address) || IN6_IS_ADDR_UNSPECIFIED(address);
}

/* RFC 6761's names, and those that distributions put in /etc/hosts. */
static bool is_local_name(const char *host)
{
    static const char *const names[] = {
        "localhost",  "localhost.localdomain",   "localhost4",    "localhost4.localdomain4",
        "localhost6", "localhost6.localdomain6", "ip6-localhost", "ip6-loopback",
    };
    for (size_t k = 0; k < sizeof names / sizeof *names; k++)
        if (strcasecmp(host, names[k]) == 0)
            return true;
    const char *last_label = strrchr(host, '.');
    return last_label && strcasecmp(last_label, ".localhost") == 0;
}

static bool is_local_host(char *host)
{
    struct in_addr ipv4;
    struct in6_addr ipv6;
    if (host[0] == '[') {
        host[strcspn(host, "%]")] = '\0';
        return inet_pton(AF_INET6, host + 1, &ipv6) == 1 && is_local_ipv6(&ipv6);
    }
    char *last_dot = strrchr(host, '.');
    if (last_dot && last_dot[1] == '\0')
        *last_dot = '\0';
    if (inet_aton(host, &ipv4)) /* which also reads 127.1, 0x7f000001 and their like */
        return is_local_ipv4(ipv4);
    return is_local_name(host);
}

bool address_is_local(const char *url)
{
    bool local = true;
    char *host = NULL;
    CURLU *parts = curl_url();
    if (parts && curl_url_set(parts, CURLUPART_URL, url, CURLU_GUESS_SCHEME) == CURLUE_OK &&
        curl_url_get(parts, CURLUPART_HOST, &host, 0) == CURLUE_OK)
        local = is_local_host(host);
    curl_free(host);
    curl_url_cleanup(parts);
    return local;
}
