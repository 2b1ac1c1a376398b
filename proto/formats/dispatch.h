/* Writing and recognising the header of a file in any format. */
#pragma once

#include "proto/spec/request.h"

/* What comes before the elements. Leaves header->data for the caller to free. */
bool format_header(const struct request *request, const struct plan *plan, struct buffer *header,
                   struct error *error);
