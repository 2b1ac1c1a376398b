#include "proto/formats/protobuf_tensor.h"

#include "tensorwell.pb-c.h"

#define DATA_TAG (3 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) /* Tensor.data is field 3 */

bool protobuf_tensor_write(const struct plan *plan, struct buffer *header, struct error *error)
{
    Tensorwell__V1__Tensor tensor = TENSORWELL__V1__TENSOR__INIT;
    uint8_t bytes[MAX_RANK * 10 + 64];
    tensor.n_shape = (size_t)plan->rank;
    tensor.shape = (uint64_t *)plan->shape;
    tensor.dtype = (char *)plan->dtype->name;
    size_t length = tensorwell__v1__tensor__pack(&tensor, bytes);
    bytes[length++] = DATA_TAG;
    uint64_t rest = plan->bytes; /* the data's length, 7 bits to a byte */
    for (; rest > 0x7f; rest >>= 7)
        bytes[length++] = (uint8_t)(rest | 0x80);
    bytes[length++] = (uint8_t)rest;
    if (length + plan->bytes > INT32_MAX)
        return fail_key(error, "format",
                        "a protobuf message must stay under 2 GiB; use raw, npy or a slice");
    if (!buffer_open_short(header, error))
        return false;
    fwrite(bytes, 1, length, header->file);
    return buffer_finish(header, error);
}
