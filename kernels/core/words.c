#include "kernels/core/words.h"

const struct word truth_words[] = {
    [WORD_FALSE] = {.name = "false", .aliases = "0 no"},
    [WORD_TRUE] = {.name = "true", .aliases = "1 yes"},
    {0},
};

const struct word special_words[] = {
    [SPECIAL_NAN] = {.name = "nan", .aliases = ""},
    [SPECIAL_INF] = {.name = "inf", .aliases = "+inf infinity"},
    [SPECIAL_MINUS_INF] = {.name = "-inf", .aliases = "-infinity"},
    [SPECIAL_ZERO] = {.name = "0", .aliases = "+0 0.0 +0.0"},
    [SPECIAL_MINUS_ZERO] = {.name = "-0", .aliases = "-0.0"},
    [SPECIAL_SUBNORMAL] = {.name = "subnormal", .aliases = "denormal"},
    [SPECIAL_MAX] = {.name = "max", .aliases = "+max"},
    [SPECIAL_MINUS_MAX] = {.name = "-max", .aliases = ""},
    {0},
};

const struct word sparsity_words[] = {
    [SPARSITY_2_OF_4] = {.name = "2:4", .aliases = ""},
    {0},
};

const struct word triangle_words[] = {
    [TRIANGLE_LOWER] = {.name = "lower", .aliases = "tril"},
    [TRIANGLE_UPPER] = {.name = "upper", .aliases = "triu"},
    {0},
};

const struct word quant_words[] = {
    [QUANT_NONE] = {.name = "none", .aliases = ""},
    [QUANT_MXFP4] = {.name = "mxfp4", .aliases = ""},
    [QUANT_MXFP8] = {.name = "mxfp8", .aliases = ""},
    [QUANT_NVFP4] = {.name = "nvfp4", .aliases = ""},
    [QUANT_FP8] = {.name = "fp8", .aliases = ""},
    [QUANT_INT8] = {.name = "int8", .aliases = ""},
    [QUANT_INT4] = {.name = "int4", .aliases = ""},
    {0},
};

const struct word part_words[] = {
    [PART_VALUES] = {.name = "values", .aliases = ""},
    [PART_SCALES] = {.name = "scales", .aliases = "scale"},
    [PART_DEQUANTIZED] = {.name = "dequantized", .aliases = "dequantised"},
    [PART_SWIZZLED_SCALES] = {.name = "swizzled_scales", .aliases = ""},
    {0},
};

const struct word block_words[] = {
    [BLOCK_ROW] = {.name = "row", .aliases = ""},
    {0},
};

const struct word global_scale_words[] = {
    [GLOBAL_SCALE_AUTO] = {.name = "auto", .aliases = ""},
    {0},
};

const struct word rounding_words[] = {
    [ROUNDING_FLOOR] = {.name = "floor", .aliases = ""},
    [ROUNDING_NEAREST] = {.name = "nearest", .aliases = ""},
    [ROUNDING_CEIL] = {.name = "ceil", .aliases = "rceil"},
    {0},
};

/* The parser takes any spelling of these dtypes. A 16-bit one must be the source's. */
const struct word scale_dtype_words[] = {
    [SCALE_DTYPE_SOURCE] = {.name = "source", .aliases = ""},
    [SCALE_DTYPE_FLOAT32] = {.name = "float32", .aliases = ""},
    [SCALE_DTYPE_BFLOAT16] = {.name = "bfloat16", .aliases = ""},
    [SCALE_DTYPE_FLOAT16] = {.name = "float16", .aliases = ""},
    {0},
};
