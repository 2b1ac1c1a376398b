/* Inside the Zarr folder: what a SPEC means, its documents and its chunks. */
#pragma once

#include <jansson.h>

#include "proto/folders/zarr/zarr.h"
#include "proto/spec/request.h"

struct zarr_array {
    struct request request;
    struct plan plan; /* of the entire array */
    uint64_t chunk[MAX_RANK];
    const struct dtype *declared; /* the plan's dtype, or with view=uint an unsigned one */
};

bool zarr_parse(struct zarr_array *zarr, struct text spec, struct error *error);

/* The two zarr.json documents, or NULL if memory ran out. */
json_t *zarr_array_document(const struct zarr_array *zarr);
json_t *zarr_group_document(const struct zarr_array *zarr);

/* Plans the part of the tensor in the chunk at these coordinates of the grid. */
bool zarr_plan_chunk(const struct zarr_array *zarr, const uint64_t *index, struct plan *plan,
                     struct error *error);
/* That chunk, padded with zeros; or NULL. The array outlives it. */
struct file *zarr_chunk_file(const struct zarr_array *array, const uint64_t index[MAX_RANK],
                             struct engine *engine, struct error *error);
