#include "daemon/routes/routes.h"

#include "daemon/http/cross_origin.h"
#include "daemon/routes/s3/s3.h"
#include "proto/manifest/manifest.h"

#define READ (METHOD_GET | METHOD_HEAD)

static bool allow_anyone(const struct exchange *exchange, struct error *error)
{
    (void)exchange;
    (void)error;
    return true;
}

/* zarr-python shows only the status line, so what is wrong with a spec goes there too. A page
 * of another origin needs headers that such a reply lacks. */
static void reply_zarr_error(struct exchange *exchange, const struct error *error)
{
    const bool is_about_spec = error->field[0] || error->status == STATUS_INVALID;
    if (is_about_spec && !cross_origin_grant(exchange))
        reply_problem_with_cause(exchange, error);
    else
        reply_problem(exchange, error);
}

const struct route routes[] = {
    {
        .path = "/v1/tensor",
        .methods = READ | METHOD_POST,
        .handle = route_tensor,
    },
    {
        .path = "/v1/zarr/",
        .methods = READ,
        .handle = route_zarr,
        .reply_error = reply_zarr_error,
        .never_busy = true,
    },
    {
        .path = "/v1/s3/",
        .slash_is_optional = true,
        .methods = READ,
        .authorize = authorize_s3,
        .handle = route_s3,
        .reply_error = reply_s3_error,
        .error_form = &s3_error_form,
    },
    {
        .path = "/v1/checkpoint",
        .methods = METHOD_POST,
        .max_body_bytes = MAX_MANIFEST_BYTES,
        .handle = route_checkpoint,
    },
    {
        .path = "/v1/checkpoints/",
        .methods = READ,
        .handle = route_named_checkpoint,
    },
    {
        .path = "/v1/hub/",
        .methods = READ | METHOD_POST,
        .handle = route_hub,
        .reply_error = reply_hub_error,
    },
    {
        .path = "/v1/info",
        .methods = READ,
        .handle = route_info,
    },
    {
        .path = "/v1/openapi.json",
        .methods = READ,
        .handle = route_openapi,
    },
    {
        .path = "/healthz",
        .methods = READ,
        .authorize = allow_anyone,
        .handle = route_health,
        .takes_any_host = true,
        .never_busy = true,
    },
    {
        .path = "/metrics",
        .methods = READ,
        .handle = route_metrics,
        .never_busy = true,
    },
    {
        .path = "/",
        .methods = READ,
        .authorize = allow_anyone, /* it holds no data, and asks for the token itself */
        .handle = route_page,
    },
    {0},
};
_Static_assert(COUNT_OF(routes) <= ROUTE_S3, "each route needs a place in the metrics");

static bool refuse_stray_s3(const struct exchange *exchange, struct error *error)
{
    (void)exchange;
    fail(error, STATUS_INVALID,
         "S3 is below /v1/s3 here: add that to the endpoint. For minio-py and mc, which take no "
         "path, start the daemon with --s3-listen, and use that address");
    return error_set_code(error, "InvalidRequest");
}

const struct route stray_s3_route = {
    .path = "/",
    .authorize = refuse_stray_s3,
    .reply_error = reply_s3_error,
    .error_form = &s3_error_form,
};

const struct route s3_routes[] = {
    {
        .path = "/minio/health/", /* where `mc ready` and MinIO's deployments probe */
        .methods = READ,
        .authorize = allow_anyone,
        .handle = route_health,
        .takes_any_host = true,
        .never_busy = true,
    },
    {
        .path = "/",
        .takes_every_path = true,
        .methods = READ,
        .authorize = authorize_s3,
        .handle = route_s3,
        .reply_error = reply_s3_error,
        .error_form = &s3_error_form,
    },
    {0},
};
