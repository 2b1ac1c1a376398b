/* --node K/N: which of a folder's files are this process's to write or check. */
#pragma once

#include "proto/folders/folder.h"

/* All zeros, when the option is not given, stands for 0/1. */
struct node {
    uint64_t index, count;
};

bool flag_node(void *target, const char *value, struct error *error);

/* clang-format off */
#define NODE_FLAG(node)                                                                            \
    {.name = "node", .argument = "K/N",                                                            \
     .help = "only the share of node K of N, counted from 0",                                      \
     .set = flag_node, .target = &(node)}
/* clang-format on */

/* A run of files. The shares of all the nodes follow each other, and cover the folder. */
struct share {
    uint64_t first, end;
    /* For a long run these are estimates, from a part of it. `bytes` stops at UINT64_MAX. */
    uint64_t bytes, largest_file;
};

/* Its cost does not grow with the size of a dataset. */
bool node_share(struct node node, const struct folder *folder, struct share *share,
                struct error *error);

static inline bool share_has(const struct share *share, uint64_t number)
{
    return number >= share->first && number < share->end;
}
