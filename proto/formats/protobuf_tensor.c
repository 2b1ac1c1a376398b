/* format=protobuf: a Tensor message whose last field is the elements. */
#include "proto/formats/format.h"
#include "tensorwell.pb-c.h"

#define DATA_TAG (3 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) /* Tensor.data is field 3 */

static bool write_header(const struct file_contents *contents, struct buffer *header,
                         struct error *error)
{
    struct stored_tensor tensor = contents->describe(contents->context, 0);
    const uint64_t data_bytes = bytes_from_axis(&tensor, 0);
    Tensorwell__V1__Tensor message = TENSORWELL__V1__TENSOR__INIT;
    uint8_t bytes[MAX_RANK * 10 + 64];
    message.n_shape = (size_t)tensor.rank;
    message.shape = tensor.shape;
    message.dtype = (char *)tensor.dtype->name;
    size_t length = tensorwell__v1__tensor__pack(&message, bytes);
    bytes[length++] = DATA_TAG;
    uint64_t rest = data_bytes; /* 7 bits to a byte */
    for (; rest > 0x7f; rest >>= 7)
        bytes[length++] = (uint8_t)(rest | 0x80);
    bytes[length++] = (uint8_t)rest;
    if (length + data_bytes > INT32_MAX)
        return fail_key(error, "format",
                        "a protobuf message must stay under 2 GiB; use raw, npy or a slice");
    if (!buffer_open_short(header, error))
        return false;
    fwrite(bytes, 1, length, header->file);
    return buffer_finish(header, error);
}

const struct file_format protobuf_format = {
    .info = &formats[FORMAT_PROTOBUF],
    .holds_one_tensor = true,
    .write_header = write_header,
};
