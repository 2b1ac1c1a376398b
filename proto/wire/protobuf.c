#include "proto/wire/protobuf.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/base/job.h"
#include "proto/spec/form.h"

#define MAX_EXPANSION 64 /* bytes of memory for each byte of a message that is unpacked */

/* protobuf-c gives the same NULL for bad input and for a failed allocation, so this notes which. */
static void *allocate(void *error, size_t size)
{
    void *memory = malloc(size);
    if (!memory)
        fail_memory(error);
    return memory;
}

static void release(void *error, void *memory)
{
    (void)error;
    free(memory);
}

static ProtobufCMessage *unpack(const ProtobufCMessageDescriptor *type, struct text message,
                                struct error *error)
{
    ProtobufCAllocator allocator = {.alloc = allocate, .free = release, .allocator_data = error};
    return protobuf_c_message_unpack(type, &allocator, message.length,
                                     (const uint8_t *)message.data);
}

/* A field's name is its key, so the .proto is the only table of fields. */
static struct text key_of(const ProtobufCFieldDescriptor *field)
{
    struct text name = text_of(field->name);
    text_take_suffix(&name, "_text");
    return name;
}

/* Whether two fields are one, or members of one oneof. */
static bool exclusive(const ProtobufCFieldDescriptor *a, const ProtobufCFieldDescriptor *b)
{
    if (a->flags & b->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        return a->quantifier_offset == b->quantifier_offset;
    return a == b;
}

/* A length-delimited field's data starts with its length, whose last byte has no high bit. */
static struct text payload(const ProtobufCMessageUnknownField *sent)
{
    size_t at = 0;
    if (sent->wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        return text_of("");
    while (at < sent->len && sent->data[at++] & 0x80) {
    }
    return (struct text){(const char *)sent->data + at, sent->len - at};
}

static bool check_field(const ProtobufCMessageDescriptor *type,
                        const ProtobufCMessageUnknownField *sent, size_t k, struct error *error)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(type, sent[k].tag);
    if (!field)
        return fail(error, STATUS_INVALID, "%s has no field number %u", type->short_name,
                    sent[k].tag);
    char key[sizeof error->field];
    snprintf(key, sizeof key, "%.*s", QUOTE(key_of(field)));
    const struct text value = payload(&sent[k]);
    if (field->type == PROTOBUF_C_TYPE_STRING && memchr(value.data, '\0', value.length))
        return fail_key(error, key, "a NUL character is not allowed");
    for (size_t before = 0; before < k && field->label != PROTOBUF_C_LABEL_REPEATED; before++)
        if (exclusive(field, protobuf_c_message_descriptor_get_field(type, sent[before].tag)))
            return fail_key(error, key, "is given twice");
    return true;
}

/* Unpacking a message as an Empty lists its fields just as they were sent, repeats included. */
/* NOLINTNEXTLINE(misc-no-recursion): no type in the .proto holds itself */
static bool check_message(const ProtobufCMessageDescriptor *type, struct text message,
                          struct error *error)
{
    ProtobufCMessage *raw = unpack(&tensorwell__v1__empty__descriptor, message, error);
    bool ok = raw != NULL;
    for (size_t k = 0; ok && k < raw->n_unknown_fields; k++) {
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(type, raw->unknown_fields[k].tag);
        ok = check_field(type, raw->unknown_fields, k, error) &&
             (field->type != PROTOBUF_C_TYPE_MESSAGE ||
              check_message(field->descriptor, payload(&raw->unknown_fields[k]), error));
    }
    protobuf_c_message_free_unpacked(raw, NULL);
    return ok;
}

void *protobuf_unpack(const ProtobufCMessageDescriptor *type, struct text message,
                      struct error *error)
{
    if (!job_charge(MAX_EXPANSION * message.length, error))
        return NULL;
    fail(error, STATUS_INVALID, "the message is not a valid %s", type->name);
    void *unpacked = check_message(type, message, error) ? unpack(type, message, error) : NULL;
    job_refund(MAX_EXPANSION * message.length);
    return unpacked;
}

/* Every single field outside a oneof is a string, which is absent if it is empty. */
static bool is_present(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
    const char *base = (const char *)message;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        return *(const uint32_t *)(base + field->quantifier_offset) == field->id;
    const char *string = *(const char *const *)(base + field->offset);
    return string[0] != '\0';
}

static bool decode_field(struct request *request, const ProtobufCMessage *message,
                         const ProtobufCFieldDescriptor *field, struct error *error)
{
    const void *value = (const char *)message + field->offset;
    enum key key = 0;
    if (!is_present(message, field))
        return true;
    if (strcmp(field->name, "query") == 0)
        return decode_form(request, text_of(*(const char *const *)value), error);
    if (!key_find(key_of(field), &key, error))
        return false;
    switch (field->type) {
    case PROTOBUF_C_TYPE_DOUBLE:
        return request_set_real(request, key, *(const double *)value, error);
    case PROTOBUF_C_TYPE_UINT64:
        return request_set(request, key, text_of(integer_digits(*(const uint64_t *)value).text),
                           error);
    case PROTOBUF_C_TYPE_INT64:
        return request_set(request, key, text_of(integer_digits(*(const int64_t *)value).text),
                           error);
    default:
        return request_set(request, key, text_of(*(const char *const *)value), error);
    }
}

bool decode_unpacked(struct request *request, const Tensorwell__V1__TensorRequest *spec,
                     struct error *error)
{
    const ProtobufCMessageDescriptor *type = spec->base.descriptor;
    bool ok = true;
    for (size_t axis = 0; ok && axis < spec->n_shape; axis++)
        ok =
            request_set(request, KEY_SHAPE, text_of(integer_digits(spec->shape[axis]).text), error);
    request->shape_continues = false;
    for (size_t k = 0; ok && k < type->n_fields; k++)
        if (type->fields[k].label != PROTOBUF_C_LABEL_REPEATED)
            ok = decode_field(request, &spec->base, &type->fields[k], error);
    return ok;
}

bool decode_protobuf(struct request *request, struct text message, struct error *error)
{
    void *spec = protobuf_unpack(&tensorwell__v1__tensor_request__descriptor, message, error);
    bool ok = spec && decode_unpacked(request, spec, error);
    protobuf_c_message_free_unpacked(spec, NULL);
    return ok;
}

void protobuf_default_shape(struct request *request)
{
    if (!spec_stop_gives_shape(&request->spec))
        request->spec.has_shape = true;
}

void *protobuf_pack(const ProtobufCMessage *message, size_t *length)
{
    uint8_t *bytes = malloc(protobuf_c_message_get_packed_size(message) + 1);
    *length = bytes ? protobuf_c_message_pack(message, bytes) : 0;
    return bytes;
}
