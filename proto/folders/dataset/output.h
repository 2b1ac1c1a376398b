/* Reads one file of a dataset, in any format. */
#pragma once

#include "proto/folders/dataset/format.h"

/* Fails if the device of one of the file's fields is absent. Nothing is made until it is read. */
struct file *dataset_output(const struct dataset_file *file, struct engine *engine,
                            struct error *error);
