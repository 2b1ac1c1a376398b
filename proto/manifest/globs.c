#include "proto/manifest/globs.h"

#include <fnmatch.h>
#include <string.h>

#include "kernels/base/job.h"

static void add_pair(struct glob_text *text, const char pair[2])
{
    const uint32_t bytes = 256U * (unsigned char)pair[0] + (unsigned char)pair[1];
    const uint32_t bit = (bytes * 0x9e3779b1U) >> 25; /* Fibonacci hashing, to 7 bits */
    text->pairs[bit / 64] |= (uint64_t)1 << (bit % 64);
}

bool glob_of_pattern(struct glob_text *glob, const char *text, const char *key, struct error *error)
{
    size_t brackets = 0;
    for (const char *at = strchr(text, '['); at; at = strchr(at + 1, '['))
        brackets++;
    if (strlen(text) > MAX_GLOB_BYTES || brackets > MAX_GLOB_BRACKETS)
        return fail_key(error, key, "a glob may have at most %d bytes, and at most %d '['",
                        MAX_GLOB_BYTES, MAX_GLOB_BRACKETS);
    *glob = (struct glob_text){.text = text};
    /* Only fnmatch knows which bytes between the first '[' and the last ']' are literal. */
    const char *last_close = strrchr(text, ']');
    for (const char *at = text; *at && at[1]; at++) {
        if (*at == '[' && last_close && last_close > at)
            at = last_close;
        else if (!strchr("*?[\\", at[0]) && !strchr("*?[\\", at[1]))
            add_pair(glob, at);
    }
    return true;
}

struct glob_text glob_of_name(const char *name)
{
    struct glob_text text = {.text = name};
    for (const char *at = name; *at && at[1]; at++)
        add_pair(&text, at);
    return text;
}

bool glob_match(const struct glob_text *glob, const struct glob_text *name, bool *matches,
                struct error *error)
{
    *matches = false;
    if ((glob->pairs[0] & ~name->pairs[0]) || (glob->pairs[1] & ~name->pairs[1]))
        return true;
    *matches = fnmatch(glob->text, name->text, 0) == 0;
    return job_poll(error);
}
