/* The file formats that a request can ask for. Each has a row in proto/formats/format.c too. */
#pragma once

#include <stdbool.h>

enum format {
    FORMAT_RAW,
    FORMAT_NPY,
    FORMAT_SAFETENSORS,
    FORMAT_JSON,
    FORMAT_PROTOBUF,
    FORMAT_COUNT
};

struct format_info {
    const char *name;
    const char *extensions; /* of files, besides the name; separated by spaces */
    const char *media_type;
    bool seekable; /* honours Range */
};
extern const struct format_info formats[FORMAT_COUNT];
