#include "proto/spec/nearest.h"

#include <string.h>

#include "kernels/base/integers.h"

#define MAX_WORD_LENGTH 40
#define STEM_LENGTH 5
#define FAR SIZE_MAX

/* The fewest insertions, deletions, replacements and swaps of neighbours that turn a into b. */
static size_t count_edits(struct text a, struct text b)
{
    uint8_t edits[MAX_WORD_LENGTH + 1][MAX_WORD_LENGTH + 1];
    for (size_t i = 0; i <= a.length; i++) {
        for (size_t j = 0; j <= b.length; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0) {
                const bool is_same = same_letters(&a.data[i - 1], &b.data[j - 1], 1);
                best = min_u64(edits[i - 1][j], edits[i][j - 1]) + 1;
                best = min_u64(best, edits[i - 1][j - 1] + (is_same ? 0U : 1U));
            }
            if (i > 1 && j > 1 && same_letters(&a.data[i - 1], &b.data[j - 2], 1) &&
                same_letters(&a.data[i - 2], &b.data[j - 1], 1))
                best = min_u64(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = (uint8_t)best;
        }
    }
    return edits[a.length][b.length];
}

static bool is_within(struct text part, struct text whole)
{
    for (size_t at = 0; at + part.length <= whole.length; at++)
        if (same_letters(part.data, whole.data + at, part.length))
            return true;
    return false;
}

/* One more than the edits, if at most a third of the word's letters are wrong. Less near is a part
 * of the name, as SOCKET is of SHARE_SOCKET, or a word with its stem, as encoding is for encode. */
static size_t cost_of(struct text word, struct text name)
{
    if (word.length > MAX_WORD_LENGTH || name.length > MAX_WORD_LENGTH || name.length == 0)
        return FAR;
    /* A word such as loguniform is no slip: it means something else. */
    if (word.length > name.length + 1 &&
        same_letters(word.data + word.length - name.length, name.data, name.length))
        return FAR;
    const size_t edits = count_edits(word, name);
    if (edits <= word.length / 3)
        return edits + 1;
    const bool has_stem = min_u64(word.length, name.length) >= STEM_LENGTH &&
                          same_letters(word.data, name.data, STEM_LENGTH);
    return has_stem || (word.length >= 3 && is_within(word, name)) ? MAX_WORD_LENGTH : FAR;
}

void nearest_add(struct nearest *nearest, const char *name, const char *aliases)
{
    const size_t used = strlen(nearest->names);
    snprintf(nearest->names + used, sizeof nearest->names - used, "%s%s", used ? ", " : "", name);

    const struct text word = text_trim(nearest->word);
    size_t cost = cost_of(word, text_of(name));
    for (struct text rest = text_of(aliases ? aliases : ""), alias; text_split(&rest, " ", &alias);)
        cost = min_u64(cost, cost_of(word, alias));
    if (cost == FAR)
        return;
    if (cost == nearest->cost) {
        nearest->name = NULL;
    } else if (nearest->cost == 0 || cost < nearest->cost) {
        nearest->name = name;
        nearest->cost = cost;
    }
}

bool error_suggest(struct error *error, const struct nearest *nearest, const char *introduction)
{
    char *end = error->detail + strlen(error->detail);
    const size_t room = sizeof error->detail - (size_t)(end - error->detail);
    if (nearest->name)
        snprintf(end, room, "; did you mean %s?", nearest->name);
    else
        snprintf(end, room, "; %s %s", introduction, nearest->names);
    return false;
}
