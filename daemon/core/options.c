#include "daemon/core/options.h"

#include <err.h>
#include <stdlib.h>

#include "proto/program/completion.h"
#include "proto/program/environment.h"
#include "proto/program/flags.h"
#include "proto/program/log.h"

#define EXIT_USAGE 2

static void print_help(const struct flag *flags)
{
    puts("Usage: tensorwelld [OPTION]...\n"
         "Serve reproducible random tensors. Open its address in a browser to explore them;\n"
         "/v1/openapi.json describes the routes, and /v1/info the keys and limits.\n"
         "\nOptions:");
    flags_print(flags, stdout);
    puts("\nEach option can also come from the environment: --max-shared-bytes from\n"
         "TENSORWELL_MAX_SHARED_BYTES, and so on. A switch takes yes or no there.\n"
         "Without a token file, TENSORWELL_TOKEN is the token.\n"
         "For Tab completion: source <(tensorwell completion bash), or zsh.\n"
         "\nExamples:\n"
         "  tensorwelld --share-socket /tmp/tensorwell.sock\n"
         "  tensorwelld --manifests examples --allow-origin http://localhost:3000\n"
         "  tensorwelld --manifests examples --s3-listen 127.0.0.1:9000\n"
         "  tensorwelld --device cpu,cuda:2,cuda:3\n"
         "  tensorwelld --listen 0.0.0.0:7470 --token-file /etc/tensorwell/token");
}

void options_parse(struct options *options, int argc, char **argv)
{
    bool help = false, version = false;
    *options = (struct options){
        .max_shared_bytes = DEVICE_DEFAULT,
        .max_response_bytes = (uint64_t)4 << 40,
        .max_connections = 512,
        .request_timeout_s = 30,
        .stall_timeout_s = 60,
        .drain_timeout_s = 20,
        .engine = {.is_service = true, .log = standard_error_log},
    };
    /* clang-format off */
    const struct flag flags[] = {
        {.name = "help", .letter = 'h',
         .help = "show this text",
         .set = flag_switch, .target = &help},
        {.name = "version",
         .help = "show the version",
         .set = flag_switch, .target = &version},
        {.name = "listen", .argument = "HOST:PORT|unix:PATH",
         .help = "where to serve HTTP (" DEFAULT_LISTEN ")",
         .set = flag_text, .target = &options->listen},
        {.name = "s3-listen", .argument = "HOST:PORT|unix:PATH",
         .help = "also serve S3 at the root of this address, as minio-py and mc need",
         .set = flag_text, .target = &options->s3_listen},
        {.name = "share-socket", .argument = "PATH",
         .help = "share tensors and whole models through this socket",
         .set = flag_text, .target = &options->share_socket},
        {.name = "manifests", .argument = "DIR",
         .help = "serve the manifests and recipes in DIR as S3 buckets and Hub repos",
         .set = flag_text, .target = &options->manifests},
        {.name = "token-file", .argument = "FILE",
         .help = "require the bearer token in this file; it is also S3's secret key",
         .set = flag_text, .target = &options->token_file},
        {.name = "allow-anonymous",
         .help = "serve beyond loopback, and under any host name, without a token",
         .set = flag_switch, .target = &options->allow_anonymous},
        {.name = "allow-origin", .argument = "LIST",
         .help = "let the pages of these origins, or of * for all, read from a browser",
         .set = flag_origins, .target = &options->origins},
        {.name = "tls-cert", .argument = "FILE",
         .help = "serve HTTPS with this PEM certificate chain",
         .set = flag_text, .target = &options->tls_cert},
        {.name = "tls-key", .argument = "FILE",
         .help = "and this PEM private key",
         .set = flag_text, .target = &options->tls_key},
        {.name = "max-shared-bytes", .argument = "N",
         .help = "shared memory on each device (1/4 of RAM, 1/2 of a GPU)",
         .set = flag_bytes, .target = &options->max_shared_bytes},
        {.name = "max-response-bytes", .argument = "N",
         .help = "largest body to send (4TiB)",
         .set = flag_bytes, .target = &options->max_response_bytes},
        {.name = "max-connections", .argument = "N",
         .help = "open HTTP connections, and as many to the share socket (512)",
         .set = flag_count, .target = &options->max_connections},
        {.name = "request-timeout", .argument = "SECONDS",
         .help = "for a whole request to arrive (30)",
         .set = flag_count, .target = &options->request_timeout_s},
        {.name = "stall-timeout", .argument = "SECONDS",
         .help = "for a reader that takes nothing (60)",
         .set = flag_count, .target = &options->stall_timeout_s},
        {.name = "drain-timeout", .argument = "SECONDS",
         .help = "for replies in flight after SIGTERM (20)",
         .set = flag_count, .target = &options->drain_timeout_s},
        {.name = "log-requests",
         .help = "log one line of JSON for each request",
         .set = flag_switch, .target = &options->log_requests},
        ENGINE_FLAGS(options->engine),
        {0},
    };
    /* clang-format on */
    if (asks_to_complete(argc, argv)) {
        complete_arguments(flags, "", argc, argv);
        exit(EXIT_SUCCESS);
    }
    const struct flag *settings = flags + 2; /* --help and --version have no variables */
    struct error error;
    int first_argument = 0;
    environment_warnings(&warning_log);
    if (!flags_from_environment(settings, "TENSORWELL_", &error))
        errx(EXIT_USAGE, "%s", error.detail);
    options->origins.is_default = true; /* an argument wins over the variable */
    if (!flags_parse(flags, argc, argv, &first_argument, &error))
        errx(EXIT_USAGE, "%s", error.detail);
    if (first_argument < argc)
        errx(EXIT_USAGE, "'%s' is not an option; see --help", argv[first_argument]);
    if (help)
        print_help(flags);
    else if (version)
        puts("tensorwelld " TENSORWELL_VERSION);
    if (help || version)
        exit(EXIT_SUCCESS);
    if (!options->tls_cert != !options->tls_key)
        errx(EXIT_USAGE, "--tls-cert and --tls-key go together");
}
