/* /: the page for browsers, which cmake/page.cmake makes of the files in daemon/page. */
#include <string.h>

#include "daemon/http/reply_file.h"
#include "daemon/routes/routes.h"
#include "page_hashes.h"

static const unsigned char page[] = {
#include "page.inc"
    0};

/* The page may run its own script and style, show its icon, and ask its own daemon. Trusted types
 * make the browser refuse any text as markup; the one policy is for parsing S3's listings. */
#define POLICY                                                                                     \
    "default-src 'none'; script-src '" PAGE_SCRIPT_HASH "'; style-src '" PAGE_STYLE_HASH "'; "     \
    "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "                     \
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types xml"

bool route_page(struct exchange *exchange, struct error *error)
{
    char *copy = strdup((const char *)page);
    if (!reply_text(exchange, "text/html; charset=utf-8", copy, sizeof page - 1, error))
        return false;
    reply_header(exchange, "Content-Security-Policy", POLICY);
    reply_header(exchange, "Referrer-Policy", "no-referrer");
    reply_header(exchange, "Cache-Control", "no-cache"); /* so that an upgrade shows at once */
    return true;
}
