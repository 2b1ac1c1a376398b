#include "proto/formats/dispatch.h"

#include "proto/formats/npy.h"
#include "proto/formats/protobuf_tensor.h"
#include "proto/formats/safetensors.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "memory is written out as it is");

static bool write_lone_safetensor(const char *name, const struct plan *plan, struct buffer *header,
                                  struct error *error)
{
    if (!safetensors_begin(header, NULL, error))
        return false;
    const bool ok = safetensors_entry(header, name, plan, 0, error);
    return safetensors_finish(header, ok, error);
}

bool format_header(const struct request *request, const struct plan *plan, struct buffer *header,
                   struct error *error)
{
    *header = (struct buffer){0};
    switch (request->format) {
    case FORMAT_NPY:
        return npy_write(plan, header, error);
    case FORMAT_SAFETENSORS:
        return write_lone_safetensor(request_tensor_name(request), plan, header, error);
    case FORMAT_PROTOBUF:
        return protobuf_tensor_write(plan, header, error);
    default:
        return true;
    }
}
