#include "proto/manifest/globs.h"

#include <assert.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>

#include "kernels/base/job.h"
#include "proto/spec/request.h"

#define BLOCK_STATES 64
/* libc cannot be stopped within a name, and may read the whole glob for each '[' and each byte. */
#define MAX_ODD_GLOB_STEPS ((uint64_t)1 << 18)
/* Each '[' that is never closed is read to the glob's end. */
#define MAX_BRACKET_STEPS ((uint64_t)1 << 28)
#define CLASS_STEPS 128 /* a class is asked about every ASCII byte */

/* A glob has a state for its start, and one for each byte that it takes. Each is a bit, and moves
 * to the next bit on a byte that the next accepts. A state that '*' follows also stays set. */
struct glob_block {
    uint64_t accepts[256];
    uint64_t starts, stays, ends;
    uint32_t glob_at[BLOCK_STATES]; /* for each bit of `ends` */
};

/* Where a bracket holds "[.", "[=" or a "[:" that starts no class, libc may end it at a place that
 * depends on the name. Such a glob is left to libc, and must be cheap for it. */
struct odd_glob {
    const char *text;
    size_t number;
    struct odd_glob *previous;
};

struct byte_set {
    uint64_t words[4];
};

/* What takes one byte of a name. */
struct element {
    struct byte_set bytes;
    bool star_follows;
};

enum reading {
    READ_OK,
    READ_NEVER, /* no name can match */
    READ_ODD,
};

static void add_range(struct byte_set *set, unsigned low, unsigned high)
{
    for (unsigned word = low / 64; word <= high / 64; word++) {
        uint64_t bits = UINT64_MAX;
        if (word == low / 64)
            bits &= UINT64_MAX << (low % 64);
        if (word == high / 64)
            bits &= UINT64_MAX >> (63 - high % 64);
        set->words[word] |= bits;
    }
}

static bool has_byte(const struct byte_set *set, unsigned byte)
{
    return (set->words[byte / 64] >> (byte % 64)) & 1;
}

static bool starts_special(const char *at)
{
    return at[0] == '[' && (at[1] == ':' || at[1] == '.' || at[1] == '=');
}

/* Takes a class such as "[:digit:]". False if there is none. */
static bool take_class(const char **at, struct byte_set *set)
{
    char name[8] = "";
    const char *start = *at + 2;
    const size_t length = strspn(start, "abcdefghijklmnopqrstuvwxy");
    if ((*at)[1] != ':' || length >= sizeof name || strncmp(start + length, ":]", 2) != 0)
        return false;
    memcpy(name, start, length);
    const wctype_t class = wctype(name);
    if (!class)
        return false;
    for (unsigned byte = 1; byte < 128; byte++)
        if (iswctype(byte, class))
            add_range(set, byte, byte);
    *at = start + length + 2;
    return true;
}

/* Takes a byte, and the backslash before it if any. At the glob's end it gives 0. */
static unsigned take_byte(const char **at)
{
    if (**at == '\\')
        ++*at;
    const unsigned byte = (unsigned char)**at;
    if (byte != 0)
        ++*at;
    return byte;
}

/* Takes one class, range or byte of a bracket. */
static enum reading take_member(const char **at, struct byte_set *set)
{
    if (starts_special(*at))
        return take_class(at, set) ? READ_OK : READ_ODD;
    const unsigned low = take_byte(at);
    unsigned high = low;
    if ((*at)[0] == '-' && (*at)[1] != ']') {
        ++*at;
        if (starts_special(*at))
            return READ_ODD;
        if (**at == '\0') /* as a range with no end, it fails unless the byte is known by now */
            return low == '[' || has_byte(set, '[') ? READ_OK : READ_NEVER;
        high = take_byte(at);
    }
    if (high == 0)
        return READ_NEVER;
    add_range(set, low, high);
    return READ_OK;
}

static enum reading take_bracket(const char **glob, struct byte_set *set, uint64_t *steps)
{
    const char *at = *glob + 1;
    const bool negated = *at == '!' || *at == '^';
    if (negated)
        at++;
    for (const char *first = at; *at && (*at != ']' || at == first);) {
        *steps += starts_special(at) ? CLASS_STEPS : 1;
        const enum reading reading = take_member(&at, set);
        if (*steps > MAX_BRACKET_STEPS)
            return READ_NEVER;
        if (reading != READ_OK)
            return reading;
    }
    if (*at == '\0') { /* never closed, so it is an ordinary '[' */
        *set = (struct byte_set){0};
        add_range(set, '[', '[');
        ++*glob;
        return READ_OK;
    }
    for (size_t k = 0; negated && k < COUNT_OF(set->words); k++)
        set->words[k] = ~set->words[k];
    *glob = at + 1;
    return READ_OK;
}

static enum reading take_element(const char **glob, struct byte_set *set, uint64_t *steps)
{
    if (**glob == '[')
        return take_bracket(glob, set, steps);
    if (**glob == '?') {
        ++*glob;
        add_range(set, 0, 255);
        return READ_OK;
    }
    const unsigned byte = take_byte(glob);
    add_range(set, byte, byte);
    return byte == 0 ? READ_NEVER : READ_OK;
}

static bool charge(struct globs *globs, size_t bytes, struct error *error)
{
    if (!job_charge(bytes, error))
        return false;
    globs->charged += bytes;
    return true;
}

static bool grow(struct globs *globs, struct error *error)
{
    const size_t more = globs->block_capacity / 4 + 1;
    if (!charge(globs, more * sizeof *globs->blocks, error))
        return false;
    struct glob_block *blocks =
        realloc(globs->blocks, (globs->block_capacity + more) * sizeof *blocks);
    if (!blocks)
        return fail_memory(error);
    memset(blocks + globs->block_capacity, 0, more * sizeof *blocks);
    globs->blocks = blocks;
    globs->block_capacity += more;
    return true;
}

/* Gives the state's block and bit. */
static struct glob_block *add_state(struct globs *globs, const struct element *element,
                                    uint64_t *bit, struct error *error)
{
    if (globs->state_count == globs->block_capacity * BLOCK_STATES && !grow(globs, error))
        return NULL;
    struct glob_block *block = &globs->blocks[globs->state_count / BLOCK_STATES];
    *bit = (uint64_t)1 << (globs->state_count++ % BLOCK_STATES);
    for (size_t k = 0; k < COUNT_OF(element->bytes.words); k++)
        for (uint64_t word = element->bytes.words[k]; word != 0; word &= word - 1)
            block->accepts[64 * k + (size_t)__builtin_ctzll(word)] |= *bit;
    if (element->star_follows)
        block->stays |= *bit;
    return block;
}

static bool add_odd(struct globs *globs, const char *glob, struct error *error)
{
    uint64_t brackets = 0;
    for (const char *at = strchr(glob, '['); at; at = strchr(at + 1, '['))
        brackets++;
    const uint64_t steps = brackets * strlen(glob);
    if (steps > MAX_ODD_GLOB_STEPS)
        return fail_key(error, "match",
                        "its bytes x its '[' may be at most 2^18, since a bracket in it holds "
                        "'[.', '[=', or a '[:' that starts no class");
    if (!charge(globs, sizeof *globs->odd, error))
        return false;
    struct odd_glob *odd = malloc(sizeof *odd);
    if (!odd)
        return fail_memory(error);
    *odd = (struct odd_glob){.text = glob, .number = globs->count - 1, .previous = globs->odd};
    globs->odd = odd;
    globs->weight += 4 * steps;
    return true;
}

/* A glob that turns out to be odd, or to match nothing, leaves states that have no end. */
bool globs_add(struct globs *globs, const char *glob, struct error *error)
{
    const char *at = glob;
    struct element element = {0}; /* the start takes no byte */
    globs->count++;
    for (size_t taken = 0; taken <= MAX_NAME_BYTES; taken++) {
        uint64_t bit = 0;
        element.star_follows = *at == '*';
        at += strspn(at, "*");
        struct glob_block *block = add_state(globs, &element, &bit, error);
        if (!block || !job_poll(error))
            return false;
        if (taken == 0)
            block->starts |= bit;
        else
            globs->weight++;
        if (*at == '\0') {
            block->ends |= bit;
            block->glob_at[__builtin_ctzll(bit)] = (uint32_t)(globs->count - 1);
            break;
        }
        element = (struct element){0};
        const enum reading reading = take_element(&at, &element.bytes, &globs->bracket_steps);
        if (globs->bracket_steps > MAX_BRACKET_STEPS)
            return fail_key(error, "match", "has too many '[' that are never closed; write '\\['");
        if (reading == READ_ODD)
            return add_odd(globs, glob, error);
        if (reading == READ_NEVER)
            break;
    }
    return true;
}

/* For each byte of a name, whether a block's last state was set before it. None is from `end` on.
 */
struct carries {
    bool before[MAX_NAME_BYTES];
    size_t end;
};

/* The states that are set after the name. It takes the carries of the block before, and leaves its
 * own. */
static uint64_t run_block(const struct glob_block *block, struct text name, struct carries *carries)
{
    const size_t incoming_end = carries->end;
    uint64_t states = block->starts;
    size_t end = 0;
    for (size_t at = 0; at < name.length && (states != 0 || at < incoming_end); at++) {
        const uint64_t moved = states << 1 | carries->before[at];
        const bool carry = states >> (BLOCK_STATES - 1);
        carries->before[at] = carry;
        if (carry)
            end = at + 1;
        states = (moved & block->accepts[(unsigned char)name.data[at]]) | (states & block->stays);
    }
    carries->end = end;
    return states;
}

bool globs_match_among(const struct globs *globs, const char *name, struct glob_filter filter,
                       size_t *first, struct error *error)
{
    const struct text text = text_of(name);
    struct carries carries = {0};
    assert(text.length <= MAX_NAME_BYTES);
    *first = NO_GLOB;
    for (size_t k = 0; k * BLOCK_STATES < globs->state_count && *first == NO_GLOB; k++) {
        if (k % 256 == 255 && !job_poll(error))
            return false;
        const struct glob_block *block = &globs->blocks[k];
        uint64_t ended = run_block(block, text, &carries) & block->ends;
        for (; ended != 0 && *first == NO_GLOB; ended &= ended - 1) {
            const size_t number = block->glob_at[__builtin_ctzll(ended)];
            if (filter.passes(filter.context, number))
                *first = number;
        }
    }
    for (const struct odd_glob *odd = globs->odd; odd; odd = odd->previous) {
        if (!job_poll(error))
            return false;
        if (odd->number < *first && filter.passes(filter.context, odd->number) &&
            fnmatch(odd->text, name, 0) == 0)
            *first = odd->number;
    }
    return true;
}

static bool passes_all(const void *context, size_t number)
{
    (void)context;
    (void)number;
    return true;
}

bool globs_match(const struct globs *globs, const char *name, size_t *first, struct error *error)
{
    return globs_match_among(globs, name, (struct glob_filter){.passes = passes_all}, first, error);
}

void globs_free(struct globs *globs)
{
    while (globs->odd) {
        struct odd_glob *odd = globs->odd;
        globs->odd = odd->previous;
        free(odd);
    }
    free(globs->blocks);
    job_refund(globs->charged);
    *globs = (struct globs){0};
}
