/* Command-line options from a table, for both programs. */
#pragma once

#include "kernels/engine/engine.h"
#include "proto/spec/text.h"

struct flag {
    const char *name;
    const char *argument; /* its placeholder in the help; NULL for a switch */
    const char *help;
    bool (*set)(void *target, const char *value, struct error *error);
    void *target;
    char letter; /* or 0 */
};

bool flag_switch(void *target, const char *value, struct error *error);  /* bool */
bool flag_text(void *target, const char *value, struct error *error);    /* const char * */
bool flag_count(void *target, const char *value, struct error *error);   /* unsigned, from 1 */
bool flag_bytes(void *target, const char *value, struct error *error);   /* uint64_t: 4096, 2GiB */
bool flag_devices(void *target, const char *value, struct error *error); /* struct device_list */
bool flag_isa(void *target, const char *value, struct error *error);     /* const struct isa * */
bool flag_threads(void *target, const char *value, struct error *error); /* unsigned */

/* The rows for a struct engine_options. */
/* clang-format off */
#define ENGINE_FLAGS(engine)                                                                       \
    {.name = "device", .argument = "LIST",                                                         \
     .help = "auto, or some of cpu, cuda, cuda:N and GPU-UUID (auto)",                             \
     .set = flag_devices, .target = &(engine).devices},                                            \
    {.name = "cpu-isa", .argument = "auto|scalar|avx2|avx512|neon",                                \
     .help = "CPU instruction set (auto)",                                                         \
     .set = flag_isa, .target = &(engine).isa},                                                    \
    {.name = "threads", .argument = "N",                                                           \
     .help = "CPU threads that generate at once (every core, or the CPU quota)",                   \
     .set = flag_threads, .target = &(engine).threads}
/* clang-format on */

/* Reads the options, and moves the other arguments to argv[*first_argument...]. The table ends
 * with a row of zeros. */
bool flags_parse(const struct flag *flags, int argc, char **argv, int *first_argument,
                 struct error *error);
/* Reads PREFIX_SOME_NAME for each --some-name. An empty variable counts as unset. */
bool flags_from_environment(const struct flag *flags, const char *prefix, struct error *error);
void flags_print(const struct flag *flags, FILE *out);
