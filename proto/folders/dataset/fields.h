/* Makes a dataset's fields from the tensors of its manifest. */
#pragma once

#include "proto/folders/dataset/format.h"

/* The dataset has its format and its count of samples already. */
bool dataset_read_fields(struct dataset *dataset, struct resolver *resolver, struct error *error);
