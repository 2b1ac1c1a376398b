#include "daemon/http/certificate.h"

#include <stdlib.h>

#include "proto/program/file.h"

#define MAX_PEM_BYTES ((size_t)1 << 20)
#define MAX_CHAIN 16

/* A replaced certificate is kept until exit, since a connection may still refer to it. */
struct certificate {
    gnutls_pcert_st chain[MAX_CHAIN];
    unsigned length;
    gnutls_privkey_t key;
    struct certificate *previous;
};

static struct certificate *_Atomic current;

static void destroy(struct certificate *certificate)
{
    for (unsigned k = 0; k < certificate->length; k++)
        gnutls_pcert_deinit(&certificate->chain[k]);
    gnutls_privkey_deinit(certificate->key);
    free(certificate);
}

static bool is_pair(const gnutls_datum_t *chain, const gnutls_datum_t *key)
{
    gnutls_certificate_credentials_t credentials = NULL;
    if (gnutls_certificate_allocate_credentials(&credentials) < 0)
        return false;
    const int result =
        gnutls_certificate_set_x509_key_mem(credentials, chain, key, GNUTLS_X509_FMT_PEM);
    gnutls_certificate_free_credentials(credentials);
    return result >= 0;
}

static bool import(struct certificate *certificate, const gnutls_datum_t *chain,
                   const gnutls_datum_t *key)
{
    unsigned length = MAX_CHAIN;
    if (!is_pair(chain, key) ||
        gnutls_pcert_list_import_x509_raw(certificate->chain, &length, chain, GNUTLS_X509_FMT_PEM,
                                          GNUTLS_X509_CRT_LIST_SORT) < 0)
        return false;
    certificate->length = length;
    return gnutls_privkey_init(&certificate->key) >= 0 &&
           gnutls_privkey_import_x509_raw(certificate->key, key, GNUTLS_X509_FMT_PEM, NULL, 0) >= 0;
}

static bool read_pem(const char *path, gnutls_datum_t *pem, struct error *error)
{
    size_t length = 0;
    pem->data = (unsigned char *)file_read(path, MAX_PEM_BYTES, &length, error);
    pem->size = (unsigned)length;
    return pem->data != NULL;
}

bool certificate_load(const char *chain_path, const char *key_path, struct error *error)
{
    struct certificate *certificate = calloc(1, sizeof *certificate);
    if (!certificate)
        return fail_memory(error);
    gnutls_datum_t chain = {0}, key = {0};
    bool ok = read_pem(chain_path, &chain, error) && read_pem(key_path, &key, error);
    if (ok && !import(certificate, &chain, &key))
        ok = fail(error, STATUS_INVALID, "%s and %s are not a PEM certificate and its key",
                  chain_path, key_path);
    free(chain.data);
    free(key.data);
    if (!ok) {
        destroy(certificate);
        return false;
    }
    certificate->previous = current;
    current = certificate;
    return true;
}

int certificate_retrieve(gnutls_session_t session, const gnutls_datum_t *authorities,
                         int authority_count, const gnutls_pk_algorithm_t *algorithms,
                         int algorithm_count, gnutls_pcert_st **chain, unsigned *length,
                         gnutls_privkey_t *key)
{
    (void)session;
    (void)authorities;
    (void)authority_count;
    (void)algorithms;
    (void)algorithm_count;
    struct certificate *certificate = current;
    *chain = certificate->chain;
    *length = certificate->length;
    *key = certificate->key;
    return 0;
}

void certificates_free(void)
{
    while (current) {
        struct certificate *last = current;
        current = last->previous;
        destroy(last);
    }
}
