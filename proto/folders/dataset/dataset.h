/* A manifest with "dataset" as a folder: docs/datasets.md. */
#pragma once

#include "proto/folders/folder.h"
#include "proto/manifest/resolver.h"

#define MAX_DATASET_FIELDS 10000
#define MAX_RAGGED_FIELDS 64 /* an open file keeps a shuffled window for each */

/* The folder keeps nothing of the resolver. */
struct folder *dataset_folder(struct resolver *resolver, struct error *error);
