/* A manifest with "dataset" as a folder: docs/datasets.md. */
#pragma once

#include "proto/folders/folder.h"
#include "proto/manifest/resolver.h"

#define MAX_DATASET_FIELDS 10000

/* The folder keeps nothing of the resolver. */
struct folder *dataset_folder(struct resolver *resolver, struct error *error);
