/* AWS's Signature Version 4, in an Authorization header or a presigned URL. */
#include "daemon/routes/s3/signature.h"

#include <gnutls/crypto.h>
#include <stdlib.h>
#include <string.h>

#define EMPTY_SHA256 "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
#define SCOPE_END "/s3/aws4_request"
#define DATE_FORMAT "%Y%m%dT%H%M%SZ"
#define DATE_LENGTH 16
#define DAY_LENGTH 8
#define MAX_EXPIRES_S 604800 /* a week, as in S3 */

struct digest {
    uint8_t bytes[32];
};

/* What the request says of its own signature. */
struct claim {
    struct text date, scope, signed_headers, payload;
    struct digest signature;
    unsigned expires_s; /* of a presigned URL; 0 for a header */
};

static struct text find_header(const struct signed_request *request, const char *name)
{
    for (size_t k = 0; k < request->header_count; k++)
        if (text_is(request->headers[k].name, name))
            return text_trim(request->headers[k].value);
    return text_of("");
}

bool s3_fail_malformed(struct error *error, const char *rule)
{
    return fail(error, STATUS_FORBIDDEN, "the signature is malformed: %s", rule);
}

bool s3_fail_mismatch(struct error *error)
{
    fail(
        error, STATUS_FORBIDDEN,
        "the signature does not match: the secret key must be this server's token, the client must "
        "use path-style addressing, and a proxy must pass on Host as it is");
    return error_set_code(error, "SignatureDoesNotMatch");
}

bool s3_check_expiry(time_t deadline, time_t now, struct error *error)
{
    return now <= deadline ||
           fail(error, STATUS_FORBIDDEN, "the presigned URL expired %lld seconds ago",
                (long long)(now - deadline));
}

bool s3_check_gnutls(int result, struct error *error)
{
    return result == 0 ||
           fail(error, STATUS_INTERNAL, "cannot check the signature: %s", gnutls_strerror(result));
}

/* ID/DAY/REGION/s3/aws4_request, where ID may have slashes of its own. */
static bool read_scope(struct text credential, struct claim *claim, struct error *error)
{
    struct text front = credential;
    const char *region_slash = NULL;
    if (text_take_suffix(&front, SCOPE_END))
        region_slash = memrchr(front.data, '/', front.length);
    if (!region_slash || region_slash - front.data <= DAY_LENGTH ||
        region_slash[-DAY_LENGTH - 1] != '/')
        return s3_fail_malformed(error, "Credential must be ID/DAY/REGION" SCOPE_END);
    const char *day = region_slash - DAY_LENGTH;
    claim->scope = (struct text){day, credential.length - (size_t)(day - credential.data)};
    return true;
}

static bool read_signature(struct text hex, struct claim *claim, struct error *error)
{
    bool is_valid = hex.length == 2 * sizeof claim->signature.bytes;
    for (size_t at = 0; is_valid && at < sizeof claim->signature.bytes; at++) {
        const int byte = hex_byte(hex.data + 2 * at);
        is_valid = byte >= 0;
        claim->signature.bytes[at] = (uint8_t)byte;
    }
    return is_valid || s3_fail_malformed(error, "Signature must be 64 hex digits");
}

/* No name may come twice, so the canonical request cannot be longer than the request. */
static bool check_signed_headers(struct text list, struct error *error)
{
    bool has_host = false;
    struct text previous = text_of("");
    for (struct text name; text_split(&list, ";", &name); previous = name) {
        if (text_has(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") || text_order(previous, name) >= 0)
            return s3_fail_malformed(error, "SignedHeaders must be sorted names in lower case");
        has_host |= text_equals(name, "host");
    }
    return has_host || s3_fail_malformed(error, "SignedHeaders must include host");
}

static bool read_header_claim(const struct signed_request *request, struct claim *claim,
                              struct error *error)
{
    struct text rest = find_header(request, "Authorization");
    struct text credential = text_of(""), signature = text_of("");
    claim->date = find_header(request, "x-amz-date");
    /* No body is ever used, so its hash is taken on trust. */
    claim->payload = find_header(request, "x-amz-content-sha256");
    if (claim->payload.length == 0)
        claim->payload = text_of(EMPTY_SHA256);
    if (!text_take_prefix(&rest, SIGNATURE_SCHEME " "))
        return s3_fail_malformed(error, "it must start with " SIGNATURE_SCHEME);
    for (struct text item; text_split(&rest, ",", &item);) {
        item = text_trim(item);
        if (text_take_prefix(&item, "Credential="))
            credential = item;
        else if (text_take_prefix(&item, "SignedHeaders="))
            claim->signed_headers = item;
        else if (text_take_prefix(&item, "Signature="))
            signature = item;
        else
            return s3_fail_malformed(error,
                                     "its parts are Credential, SignedHeaders and Signature");
    }
    return read_scope(credential, claim, error) &&
           check_signed_headers(claim->signed_headers, error) &&
           read_signature(signature, claim, error);
}

static bool read_query_claim(const struct s3_query *query, struct claim *claim, struct error *error)
{
    struct text algorithm, credential, signature;
    claim->payload = text_of("UNSIGNED-PAYLOAD");
    if (!s3_query_text(query, "X-Amz-Algorithm", &algorithm, error) ||
        !s3_query_text(query, "X-Amz-Credential", &credential, error) ||
        !s3_query_text(query, "X-Amz-Date", &claim->date, error) ||
        !s3_query_text(query, "X-Amz-SignedHeaders", &claim->signed_headers, error) ||
        !s3_query_text(query, "X-Amz-Signature", &signature, error) ||
        !s3_query_number(query, "X-Amz-Expires", MAX_EXPIRES_S + 1, &claim->expires_s, error))
        return false;
    if (!text_equals(algorithm, SIGNATURE_SCHEME))
        return s3_fail_malformed(error, "X-Amz-Algorithm must be " SIGNATURE_SCHEME);
    if (claim->expires_s == 0 || claim->expires_s > MAX_EXPIRES_S)
        return s3_fail_malformed(error, "X-Amz-Expires must be from 1 second to 7 days");
    return read_scope(credential, claim, error) &&
           check_signed_headers(claim->signed_headers, error) &&
           read_signature(signature, claim, error);
}

static bool check_date(const struct claim *claim, time_t now, struct error *error)
{
    char date[DATE_LENGTH + 1] = "";
    struct tm parts = {0};
    if (claim->date.length == DATE_LENGTH)
        memcpy(date, claim->date.data, DATE_LENGTH);
    if (strptime(date, DATE_FORMAT, &parts) != date + DATE_LENGTH)
        return s3_fail_malformed(error, "it needs x-amz-date, as in 20300131T235959Z");
    if (memcmp(date, claim->scope.data, DAY_LENGTH) != 0)
        return s3_fail_malformed(error, "the day in Credential must be that of x-amz-date");
    const time_t signed_at = timegm(&parts);
    if (claim->expires_s > 0 && signed_at <= now)
        return s3_check_expiry(signed_at + claim->expires_s, now, error);
    const long long skew_s = llabs((long long)(signed_at - now));
    if (skew_s <= 60LL * MAX_SKEW_MINUTES)
        return true;
    fail(error, STATUS_FORBIDDEN,
         "x-amz-date is %lld seconds off this server's clock, and may be %d minutes off", skew_s,
         MAX_SKEW_MINUTES);
    return error_set_code(error, "RequestTimeTooSkewed");
}

static void write_text(FILE *out, struct text text)
{
    fwrite(text.data, 1, text.length, out);
}

/* Each parameter but the signature, encoded afresh and sorted in that form. It replaces the query's
 * texts. */
static bool write_parameters(FILE *out, struct s3_query *query, struct error *error)
{
    struct buffer encoded;
    if (!buffer_open(&encoded, error))
        return false;
    for (size_t k = 0; k < query->count; k++) {
        write_percent_encoded(encoded.file, query->parameters[k].name, "");
        fputc('=', encoded.file);
        write_percent_encoded(encoded.file, query->parameters[k].value, "");
        fputc('&', encoded.file);
    }
    if (!buffer_finish(&encoded, error))
        return false;
    struct text rest = {encoded.data, encoded.length};
    for (size_t k = 0; k < query->count; k++) {
        text_split(&rest, "=", &query->parameters[k].name);
        text_split(&rest, "&", &query->parameters[k].value);
    }
    s3_query_sort(query);
    const char *separator = "";
    for (size_t k = 0; k < query->count; k++) {
        if (text_equals(query->parameters[k].name, "X-Amz-Signature"))
            continue;
        fputs(separator, out);
        write_text(out, query->parameters[k].name);
        fputc('=', out);
        write_text(out, query->parameters[k].value);
        separator = "&";
    }
    free(encoded.data);
    return true;
}

enum query_form {
    QUERY_SORTED,
    QUERY_AS_SENT /* curl 7 signs this form */
};

static bool write_query(FILE *out, struct text sent, enum query_form form, struct error *error)
{
    if (form == QUERY_AS_SENT) {
        write_text(out, sent);
        return true;
    }
    struct s3_query query;
    if (!s3_query_parse(&query, sent, error))
        return false;
    const bool ok = query.count == 0 || write_parameters(out, &query, error);
    s3_query_free(&query);
    return ok;
}

/* Each run of spaces becomes one space. */
static void write_header_value(FILE *out, struct text value)
{
    const char *separator = "";
    for (struct text word; text_split(&value, " \t", &word);) {
        if (word.length > 0) {
            fputs(separator, out);
            write_text(out, word);
            separator = " ";
        }
    }
}

/* The values of all lines with that name, joined by commas. */
static void write_header(FILE *out, const struct signed_request *request, struct text name)
{
    const char *separator = "";
    write_text(out, name);
    fputc(':', out);
    for (size_t k = 0; k < request->header_count; k++) {
        const struct header_line *line = &request->headers[k];
        if (line->name.length == name.length &&
            strncasecmp(line->name.data, name.data, name.length) == 0) {
            fputs(separator, out);
            write_header_value(out, line->value);
            separator = ",";
        }
    }
    fputc('\n', out);
}

static bool write_canonical_request(FILE *out, const struct signed_request *request,
                                    const struct claim *claim, enum query_form form,
                                    struct error *error)
{
    fprintf(out, "%s\n", request->method);
    write_text(out, request->path);
    fputc('\n', out);
    if (!write_query(out, request->query, form, error))
        return false;
    fputc('\n', out);
    struct text names = claim->signed_headers;
    for (struct text name; text_split(&names, ";", &name);)
        write_header(out, request, name);
    fputc('\n', out);
    write_text(out, claim->signed_headers);
    fputc('\n', out);
    write_text(out, claim->payload);
    return true;
}

static bool hash_request(const struct signed_request *request, const struct claim *claim,
                         enum query_form form, struct digest *hash, struct error *error)
{
    struct buffer text;
    if (!buffer_open(&text, error))
        return false;
    const bool is_written = write_canonical_request(text.file, request, claim, form, error);
    const bool ok =
        buffer_finish_if(&text, is_written, error) &&
        s3_check_gnutls(gnutls_hash_fast(GNUTLS_DIG_SHA256, text.data, text.length, hash->bytes),
                        error);
    free(text.data);
    return ok;
}

/* The key may be *result itself. */
static bool hmac(const void *key, size_t key_length, struct text message, struct digest *result,
                 struct error *error)
{
    struct digest made = {{0}};
    const int status = gnutls_hmac_fast(GNUTLS_MAC_SHA256, key, key_length, message.data,
                                        message.length, made.bytes);
    *result = made;
    return s3_check_gnutls(status, error);
}

static bool derive_key(const struct token *secret, struct text scope, struct digest *key,
                       struct error *error)
{
    char first[sizeof "AWS4" + sizeof secret->text];
    snprintf(first, sizeof first, "AWS4%s", secret->text);
    struct text part = text_of("");
    text_split(&scope, "/", &part);
    bool ok = hmac(first, strlen(first), part, key, error);
    while (ok && text_split(&scope, "/", &part))
        ok = hmac(key->bytes, sizeof key->bytes, part, key, error);
    return ok;
}

static bool sign(const struct signed_request *request, const struct claim *claim,
                 enum query_form form, const struct digest *key, struct digest *signature,
                 struct error *error)
{
    struct digest hash;
    struct buffer text;
    if (!hash_request(request, claim, form, &hash, error) || !buffer_open(&text, error))
        return false;
    fprintf(text.file, SIGNATURE_SCHEME "\n%.*s\n%.*s\n", (int)claim->date.length, claim->date.data,
            (int)claim->scope.length, claim->scope.data);
    for (size_t at = 0; at < sizeof hash.bytes; at++)
        fprintf(text.file, "%02x", hash.bytes[at]);
    const bool ok = buffer_finish(&text, error) &&
                    hmac(key->bytes, sizeof key->bytes, (struct text){text.data, text.length},
                         signature, error);
    free(text.data);
    return ok;
}

static bool check_claim(const struct signed_request *request, const struct claim *claim,
                        const struct token *secret, time_t now, struct error *error)
{
    static const enum query_form forms[] = {QUERY_SORTED, QUERY_AS_SENT};
    struct digest key, right;
    if (!check_date(claim, now, error) || !derive_key(secret, claim->scope, &key, error))
        return false;
    for (size_t k = 0; k < COUNT_OF(forms); k++) {
        if (!sign(request, claim, forms[k], &key, &right, error))
            return false;
        if (gnutls_memcmp(right.bytes, claim->signature.bytes, sizeof right.bytes) == 0)
            return true;
    }
    return s3_fail_mismatch(error);
}

static bool check_url(const struct signed_request *request, struct s3_query *query,
                      const struct token *secret, time_t now, struct error *error)
{
    struct claim claim = {0};
    if (s3_query_has(query, "X-Amz-Algorithm") || s3_query_has(query, "X-Amz-Signature"))
        return read_query_claim(query, &claim, error) &&
               check_claim(request, &claim, secret, now, error);
    if (s3_query_has(query, "Signature"))
        return s3_signature_v2_check(request, query, secret, now, error);
    return fail(error, STATUS_FORBIDDEN,
                "this server needs its token: as the secret key of a SigV4 Authorization header or "
                "of a presigned URL, or as 'Authorization: Bearer TOKEN'");
}

bool s3_signature_check(const struct signed_request *request, const struct token *secret,
                        time_t now, struct error *error)
{
    struct text authorization = find_header(request, "Authorization");
    if (text_take_prefix(&authorization, SIGNATURE_SCHEME)) {
        struct claim claim = {0};
        return read_header_claim(request, &claim, error) &&
               check_claim(request, &claim, secret, now, error);
    }
    struct s3_query query;
    if (!s3_query_parse(&query, request->query, error))
        return false;
    const bool ok = check_url(request, &query, secret, now, error);
    s3_query_free(&query);
    return ok;
}
