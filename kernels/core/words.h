/* The words that parameters take. Each enum numbers the rows of its table. */
#pragma once

struct word {
    const char *name;
    const char *aliases; /* separated by spaces */
};

enum truth {
    WORD_FALSE,
    WORD_TRUE
};

enum special {
    SPECIAL_NAN,
    SPECIAL_INF,
    SPECIAL_MINUS_INF,
    SPECIAL_ZERO,
    SPECIAL_MINUS_ZERO,
    SPECIAL_SUBNORMAL,
    SPECIAL_MAX,
    SPECIAL_MINUS_MAX,
    SPECIAL_COUNT
};

enum sparsity_word {
    SPARSITY_2_OF_4
};

enum triangle {
    TRIANGLE_LOWER,
    TRIANGLE_UPPER
};

enum quant {
    QUANT_NONE,
    QUANT_MXFP4,
    QUANT_MXFP8,
    QUANT_NVFP4,
    QUANT_FP8,
    QUANT_INT8,
    QUANT_INT4,
    QUANT_COUNT
};

enum quant_part {
    PART_VALUES,
    PART_SCALES,
    PART_DEQUANTIZED,
    PART_SWIZZLED_SCALES
};

enum block_word {
    BLOCK_ROW
};

enum global_scale_word {
    GLOBAL_SCALE_AUTO
};

enum scale_rounding {
    ROUNDING_FLOOR,
    ROUNDING_NEAREST,
    ROUNDING_CEIL
};

enum scale_dtype {
    SCALE_DTYPE_SOURCE,
    SCALE_DTYPE_FLOAT32,
    SCALE_DTYPE_BFLOAT16,
    SCALE_DTYPE_FLOAT16
};

/* Each ends with a row of zeros. */
extern const struct word truth_words[], special_words[], sparsity_words[], triangle_words[],
    quant_words[], part_words[], block_words[], global_scale_words[], rounding_words[],
    scale_dtype_words[];
