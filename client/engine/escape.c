/* tw_escape. libtensorwell has its own, so this file goes into the shared library alone. */
#pragma GCC visibility push(default)
#include "client/engine/tensorwell_engine.h"
#pragma GCC visibility pop

#include "proto/spec/text.h"

char *tw_escape(const char *value)
{
    struct buffer escaped;
    struct error error;
    if (!value || !buffer_open(&escaped, &error))
        return NULL;
    write_percent_encoded(escaped.file, text_of(value), "");
    buffer_finish(&escaped, &error);
    return escaped.data;
}
