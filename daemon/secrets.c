#include "daemon/secrets.h"

#include <err.h>
#include <sys/stat.h>

#include "daemon/http/certificate.h"
#include "proto/program/log.h"

/* A pipe has nothing more to give, and opening one could hold the main thread for good. */
static bool can_read_again(const char *path, struct error *error)
{
    struct stat file;
    if (stat(path, &file) == 0 && !S_ISREG(file.st_mode))
        return fail(error, STATUS_INVALID, "%s is not a regular file", path);
    return true;
}

static void reload_token(struct server *server, const char *path)
{
    struct token token;
    struct error error;
    if (!can_read_again(path, &error) || !token_read(&token, path, &error)) {
        log_message(&standard_error_log, "keeping the old token: %s", error.detail);
        return;
    }
    pthread_mutex_lock(&server->token_lock);
    server->token = token;
    pthread_mutex_unlock(&server->token_lock);
    warnx("read the token again");
}

static void reload_certificate(const char *chain, const char *key)
{
    struct error error;
    if (can_read_again(chain, &error) && can_read_again(key, &error) &&
        certificate_load(chain, key, &error))
        warnx("read the certificate again");
    else
        log_message(&standard_error_log, "keeping the old certificate: %s", error.detail);
}

void secrets_reload(struct server *server)
{
    const struct options *options = &server->options;
    if (options->token_file)
        reload_token(server, options->token_file);
    if (options->tls_cert)
        reload_certificate(options->tls_cert, options->tls_key);
    if (!options->token_file && !options->tls_cert)
        warnx("SIGHUP: there is no token or certificate to read again");
}
