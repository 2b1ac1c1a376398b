/* Specs as protobuf messages. A field's name is its key, so the .proto is the only other table. */
#include <string.h>

#include "proto/decode.h"
#include "tensorwell.pb-c.h"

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
static bool holds_nul(const ProtobufCMessageUnknownField *sent)
{
    size_t at = 0;
    while (at < sent->len && sent->data[at++] & 0x80) {
    }
    return memchr(sent->data + at, '\0', sent->len - at) != NULL;
}

static bool check_fields(const ProtobufCMessageDescriptor *type, const ProtobufCMessage *raw,
                         struct error *error)
{
    const ProtobufCMessageUnknownField *sent = raw->unknown_fields;
    for (size_t k = 0; k < raw->n_unknown_fields; k++) {
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(type, sent[k].tag);
        if (!field)
            return fail(error, STATUS_INVALID, "%s has no field number %u", type->short_name,
                        sent[k].tag);
        char key[sizeof error->field];
        snprintf(key, sizeof key, "%.*s", QUOTE(key_of(field)));
        if (field->type == PROTOBUF_C_TYPE_STRING &&
            sent[k].wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED && holds_nul(&sent[k]))
            return fail_key(error, key, "a NUL character is not allowed");
        for (size_t before = 0; before < k && field->label != PROTOBUF_C_LABEL_REPEATED; before++)
            if (exclusive(field, protobuf_c_message_descriptor_get_field(type, sent[before].tag)))
                return fail_key(error, key, "is given twice");
    }
    return true;
}

void *protobuf_unpack(const ProtobufCMessageDescriptor *type, struct text message,
                      struct error *error)
{
    const uint8_t *bytes = (const uint8_t *)message.data;
    fail(error, STATUS_INVALID, "the message is not a valid %s", type->name);
    ProtobufCMessage *raw =
        protobuf_c_message_unpack(&tensorwell__v1__empty__descriptor, NULL, message.length, bytes);
    bool ok = raw && check_fields(type, raw, error);
    protobuf_c_message_free_unpacked(raw, NULL);
    return ok ? protobuf_c_message_unpack(type, NULL, message.length, bytes) : NULL;
}

static bool decode_field(struct request *request, const ProtobufCMessage *message,
                         const ProtobufCFieldDescriptor *field, struct error *error)
{
    const void *value = (const char *)message + field->offset;
    const void *quantifier = (const char *)message + field->quantifier_offset;
    const bool in_oneof = field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
    enum key key = 0;
    if (in_oneof ? *(const uint32_t *)quantifier != field->id : !**(const char *const *)value)
        return true;
    if (!key_find(key_of(field), &key, error))
        return false;
    switch (field->type) {
    case PROTOBUF_C_TYPE_DOUBLE:
        return request_set_real(request, key, *(const double *)value, error);
    case PROTOBUF_C_TYPE_UINT64:
        return request_set(request, key, text_of(whole_digits(*(const uint64_t *)value).text), error);
    case PROTOBUF_C_TYPE_INT64:
        return request_set(request, key, text_of(whole_digits(*(const int64_t *)value).text), error);
    default:
        return request_set(request, key, text_of(*(const char *const *)value), error);
    }
}

bool decode_protobuf(struct request *request, struct text message, struct error *error)
{
    const ProtobufCMessageDescriptor *type = &tensorwell__v1__tensor_request__descriptor;
    Tensorwell__V1__TensorRequest *spec = protobuf_unpack(type, message, error);
    if (!spec)
        return false;
    bool ok = true;
    for (size_t axis = 0; ok && axis < spec->n_shape; axis++)
        ok = request_set(request, KEY_SHAPE, text_of(whole_digits(spec->shape[axis]).text), error);
    request->shape_continues = false;
    for (size_t k = 0; ok && k < type->n_fields; k++)
        if (type->fields[k].label != PROTOBUF_C_LABEL_REPEATED)
            ok = decode_field(request, &spec->base, &type->fields[k], error);
    protobuf_c_message_free_unpacked(&spec->base, NULL);
    return ok;
}

void protobuf_default_shape(struct request *request)
{
    if (!spec_has(&request->spec, PARAM_STOP))
        request->spec.has_shape = true;
}
