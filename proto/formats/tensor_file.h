/* One tensor as a file, in any format. */
#pragma once

#include "proto/formats/file.h"
#include "proto/spec/request.h"

#define MAX_JSON_ELEMENTS (1 << 20)

/* The plan's tensor in the request's format, or NULL. It keeps neither of the two. */
struct file *tensor_file(const struct request *request, const struct plan *plan,
                         struct engine *engine, struct error *error);
/* The size of that file, with no engine. Not for FORMAT_JSON, whose size depends on the values. */
bool tensor_file_size(const struct request *request, const struct plan *plan, uint64_t *size,
                      struct error *error);
/* A hash of a tensor's canonical URL, and of whatever else its bytes depend on. */
struct hash128 tensor_identity(const char *url, const struct tensor *tensor);

/* For the kinds of file that hold one tensor. It opens file->tensor, and sets all that describes
 * the file but its size. */
bool file_open_tensor(struct file *file, const struct request *request, const struct plan *plan,
                      struct engine *engine, struct error *error);
/* tensor_file for FORMAT_JSON. */
struct file *json_file(const struct request *request, const struct plan *plan,
                       struct engine *engine, struct error *error);
