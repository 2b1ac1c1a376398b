/* A Zarr chunk always has its full shape, so one at the array's edge is padded along every axis. */
#pragma once

#include "proto/folders/zarr/array.h"

/* The chunk at these coordinates of the grid, padded with zeros. */
struct file *zarr_chunk_output(const struct zarr_array *zarr, const uint64_t *index,
                               struct engine *engine, struct error *error);
