#include "client/verify/extents.h"

#include <stdlib.h>

/* The axis that changes k-th fastest in the file. */
static int axis_by_speed(const struct plan *plan, int k)
{
    return plan->spec.column_major ? k : plan->rank - 1 - k;
}

void coordinates_of(const struct plan *plan, uint64_t index, uint64_t coordinates[MAX_RANK])
{
    for (int k = 0; k < plan->rank; k++) {
        const int axis = axis_by_speed(plan, k);
        coordinates[axis] = index % plan->shape[axis];
        index /= plan->shape[axis];
    }
}

static bool are_near(const struct extents *extents, const struct extent *a, const struct extent *b)
{
    for (int axis = 0; axis < extents->plan->rank; axis++) {
        if (a->low[axis] > b->high[axis] && a->low[axis] - b->high[axis] - 1 > extents->gap)
            return false;
        if (b->low[axis] > a->high[axis] && b->low[axis] - a->high[axis] - 1 > extents->gap)
            return false;
    }
    return true;
}

static void absorb(struct extent *box, const struct extent *other, int rank)
{
    box->count += other->count;
    box->first = min_u64(box->first, other->first);
    if (other->last > box->last)
        box->last = other->last;
    for (int axis = 0; axis < rank; axis++) {
        box->low[axis] = min_u64(box->low[axis], other->low[axis]);
        if (other->high[axis] > box->high[axis])
            box->high[axis] = other->high[axis];
    }
}

/* Joins box *k with a near box, and sets *k to the result's index. False if no box is near. */
static bool join_once(struct extents *extents, size_t *k)
{
    struct extent *list = extents->list;
    for (size_t other = 0; other < extents->count; other++) {
        if (other == *k || !are_near(extents, &list[other], &list[*k]))
            continue;
        const size_t kept = min_u64(other, *k);
        const size_t dropped = kept == other ? *k : other;
        absorb(&list[kept], &list[dropped], extents->plan->rank);
        extents->count--;
        if (dropped < extents->count)
            list[dropped] = list[extents->count];
        *k = kept;
        return true;
    }
    return false;
}

static void widen_gap(struct extents *extents)
{
    extents->gap = extents->gap > 0 ? 2 * extents->gap : 1;
    for (size_t k = 0; k < extents->count;)
        if (!join_once(extents, &k))
            k++;
}

static void box_run(const struct extents *extents, struct extent *box)
{
    const struct plan *plan = extents->plan;
    box->first = extents->run_first;
    box->last = extents->run_last;
    box->count = extents->run_count;
    coordinates_of(plan, box->first, box->low);
    coordinates_of(plan, box->last, box->high);
    /* A run that moves along one axis covers each faster axis entirely. */
    bool wraps = false;
    for (int k = plan->rank - 1; k >= 0; k--) {
        const int axis = axis_by_speed(plan, k);
        if (wraps) {
            box->low[axis] = 0;
            box->high[axis] = plan->shape[axis] - 1;
        }
        wraps |= box->low[axis] != box->high[axis];
    }
}

void extents_end_run(struct extents *extents)
{
    size_t k = extents->count++;
    box_run(extents, &extents->list[k]);
    extents->run_count = 0;
    while (join_once(extents, &k)) {
        /* the larger box may be near another */
    }
    while (extents->count > MAX_EXTENTS)
        widen_gap(extents);
}

static int compare_firsts(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

void extents_finish(struct extents *extents)
{
    if (extents->run_count > 0)
        extents_end_run(extents);
    qsort(extents->list, extents->count, sizeof *extents->list, compare_firsts);
}
