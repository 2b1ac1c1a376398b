#pragma once

#include "kernels/core/plan.h"

/* Plans `bits` with any of compress, dedup and dedup_bytes. The program has its key already. */
bool plan_storage(struct plan *plan, struct error *error);
