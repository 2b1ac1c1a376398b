#pragma once

#include "kernels/cuda/fill.h"

/* Queues the kernels that change the values which launch_program has queued. */
bool launch_overlay(const struct fill *fill);

/* The strides of the coordinates that the plan's overlay reads, along an axis of the values. They
 * count numbers, of which a pair has two. */
struct point overlay_stride(const struct plan *plan, int axis);
