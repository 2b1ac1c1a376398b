#include "daemon/options.h"

#include <err.h>
#include <stdlib.h>

#include "proto/flags.h"

#define EXIT_USAGE 2

void options_parse(struct options *options, int argc, char **argv)
{
    bool help = false, version = false;
    *options = (struct options){
        .listen = "127.0.0.1:7470",
        .max_response_bytes = (uint64_t)4 << 40,
    };
    const struct flag flags[] = {
        {"listen", "HOST:PORT|unix:PATH", "where to serve HTTP (127.0.0.1:7470)", flag_text,
         &options->listen, 0},
        {"max-response-bytes", "N", "largest body to send (4TiB)", flag_bytes,
         &options->max_response_bytes, 0},
        ENGINE_FLAGS(options->engine),
        {"help", NULL, "show this text", flag_switch, &help, 'h'},
        {"version", NULL, "show the version", flag_switch, &version, 0},
        {0},
    };
    struct error error;
    int first_argument = 0;
    if (!flags_parse(flags, argc, argv, &first_argument, &error))
        errx(EXIT_USAGE, "%s", error.detail);
    if (first_argument < argc)
        errx(EXIT_USAGE, "'%s' is not an option; see --help", argv[first_argument]);
    if (help) {
        puts("Usage: tensorwelld [OPTION]...\nServe reproducible random tensors over HTTP.\n\nOptions:");
        flags_print(flags, stdout);
    } else if (version) {
        puts("tensorwelld " TENSORWELL_VERSION);
    }
    if (help || version)
        exit(EXIT_SUCCESS);
}
