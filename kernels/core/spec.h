/* What a tensor is, as plain data: decoded from any transport, not yet checked. */
#pragma once

#include <stddef.h>

#include "kernels/base/digits.h"
#include "kernels/base/dtype.h"
#include "kernels/base/error.h"
#include "kernels/core/device_choice.h"
#include "kernels/core/words.h"

#define MAX_RANK 32
#define MAX_LIST 256

/* Each has a row in `dists`. Add a new one last. */
enum dist {
    DIST_UNIFORM,
    DIST_BITS,
    DIST_NORMAL,
    DIST_LOGNORMAL,
    DIST_EXPONENTIAL,
    DIST_TRUNCATED_NORMAL,
    DIST_BERNOULLI,
    DIST_RANGE,
    DIST_LINEAR,
    DIST_IDENTITY,
    DIST_CONSTANT,
    DIST_POISSON,
    DIST_BINOMIAL,
    DIST_GAMMA,
    DIST_BETA,
    DIST_STUDENT_T,
    DIST_PERMUTATION,
    DIST_CATEGORICAL,
    DIST_ZIPF,
    DIST_LINSPACE,
    DIST_LIST,
    DIST_COUNT
};

enum param {
    PARAM_LOW,
    PARAM_HIGH,
    PARAM_MEAN,
    PARAM_STDDEV,
    PARAM_RATE,
    PARAM_P,
    PARAM_START,
    PARAM_STEP,
    PARAM_STOP,
    PARAM_OFFSET,
    PARAM_DELTA_ROW,
    PARAM_DELTA_COLUMN,
    PARAM_VALUE,
    PARAM_INT_SCALE,
    PARAM_SM_COUNT,
    PARAM_THREADS_PER_SM,
    PARAM_PHILOX_OFFSET,
    PARAM_TRIALS,
    PARAM_ALPHA,
    PARAM_BETA,
    PARAM_DF,
    PARAM_EXPONENT,
    PARAM_WEIGHTS,
    PARAM_DISTINCT,
    PARAM_VALUES,
    PARAM_COMPRESS,
    PARAM_DEDUP,
    PARAM_DEDUP_BYTES,
    PARAM_SPECIALS,
    PARAM_SPECIAL_RATE,
    PARAM_SPARSITY,
    PARAM_TRIANGLE,
    PARAM_QUANT,
    PARAM_PART,
    PARAM_BLOCK,
    PARAM_GLOBAL_SCALE,
    PARAM_SCALE_ROUNDING,
    PARAM_SCALE_DTYPE,
    PARAM_COUNT
};

typedef uint64_t param_set;
static_assert(PARAM_COUNT <= 64, "make param_set a uint128; -Wconversion then shows its uses");
#define PARAM_BIT(name) ((param_set)1 << PARAM_##name)

static inline bool param_in(enum param param, param_set set)
{
    return (set >> param) & 1;
}

struct plan;
/* Checks and resolves the parameters, and writes the program. The shape is known, and the generator
 * supports the spec's dtype and parameters. */
typedef bool planner_fn(struct plan *plan, struct error *error);

/* A distribution, as one generator makes it. If the generator lacks it, `dtypes` is empty. */
struct dist_info {
    dtype_set dtypes;
    param_set params;

    /* Only in `dists`: */
    const char *name;
    const char *aliases; /* separated by spaces */
    bool counts;         /* its default dtype is int64, not float32 */
    bool is_pattern;     /* it draws nothing, so the seed and the stream do not count */
    uint64_t tag;        /* XXH3-64 of the name, mixed into the key; 0 for bits and patterns */
    planner_fn *plan;
};
/* DIST_COUNT rows, in kernels/generators/philox/distributions.c. */
extern const struct dist_info dists[];

struct key_info {
    const char *name, *aliases, *help;
};

/* What a parameter describes. In a manifest, it decides which other keys override it. */
enum param_role {
    ROLE_DISTRIBUTION, /* the distribution that `dist` names. A row with no role has this one */
    ROLE_GEOMETRY,     /* the GPU whose launch is imitated; `gpu` names these all at once */
    ROLE_POSITION,     /* where in the generator's stream the tensor starts */
    ROLE_OVERLAY,      /* a change to some of the distribution's values */
    ROLE_QUANT,        /* the quantisation: `quant` itself, and the keys that follow it */
};

/* How a parameter is written, besides as one of its words if it has any. */
enum param_syntax {
    SYNTAX_NUMBER,
    SYNTAX_WORD,    /* only as one of its words */
    SYNTAX_WORDS,   /* several of its words */
    SYNTAX_EXTENTS, /* rows x columns */
    SYNTAX_LIST,    /* several numbers */
};

struct param_info {
    struct key_info key;
    enum param_role role;
    enum param_syntax syntax;
    const struct word *words; /* NULL, or ends with a row of zeros */
};
extern const struct param_info params[PARAM_COUNT];
param_set params_with_role(enum param_role role);

struct number {
    enum {
        NUMBER_ABSENT,
        NUMBER_REAL,    /* only `real` is set */
        NUMBER_INTEGER, /* `integer` is exact, or saturated at +/-INTEGER_LIMIT */
        NUMBER_ROUNDED, /* arrived as a float64 from 2^53 up, so its last digits are unknown */
        NUMBER_WORD,    /* `word` is its place among the parameter's words */
        NUMBER_WORDS,   /* `words` has a bit for each word given */
        NUMBER_EXTENTS, /* `rows` and `columns` */
        NUMBER_LIST,    /* the spec's `list` */
    } form;
    double real;
    union {
        int128 integer;
        unsigned word, words;
        struct {
            uint64_t rows, columns;
        };
    };
};
#define INTEGER_LIMIT ((int128)1 << 120)

/* The numbers of a spec's one list. Specs are copied often, so these are packed. */
struct list {
    unsigned count;
    bool has_rounded; /* some number arrived as NUMBER_ROUNDED does */
    uint8_t forms[MAX_LIST];
    uint64_t bits[MAX_LIST];
};
void list_append(struct list *list, const struct number *number); /* count < MAX_LIST */
/* NUMBER_INTEGER for an integer under 2^64 in size, else NUMBER_REAL. */
struct number list_at(const struct list *list, unsigned at);

struct slice {
    enum {
        SLICE_RANGE,
        SLICE_INDEX, /* at `start` */
        SLICE_ELLIPSIS
    } kind;
    bool has_start, has_stop;
    int64_t start, stop, step;
};

/* All zeros is a spec with every default, and no shape. */
struct spec {
    bool has_shape, has_seed, has_stream;
    int rank;
    uint64_t shape[MAX_RANK];
    const struct dtype *dtype;         /* NULL: float32, or int64 if the distribution counts */
    const struct generator *generator; /* NULL: philox */
    const struct gpu_model *gpu;       /* for torch-cuda, or NULL */
    enum dist dist;
    struct number params[PARAM_COUNT];
    struct list list;
    uint64_t seed, stream;
    int slice_count;
    struct slice slices[MAX_RANK + 1];
    bool column_major;
    struct device_choice device;
};

static inline bool spec_has(const struct spec *spec, enum param param)
{
    return spec->params[param].form != NUMBER_ABSENT;
}

/* A parameter as it was given, unchecked. */
static inline double spec_real_or(const struct spec *spec, enum param param, double fallback)
{
    return spec_has(spec, param) ? spec->params[param].real : fallback;
}

/* A range's `stop` gives its length. A linspace's `stop` is its last value. */
static inline bool spec_stop_gives_shape(const struct spec *spec)
{
    return spec->dist != DIST_LINSPACE && spec_has(spec, PARAM_STOP);
}

static inline bool spec_is_quantised(const struct spec *spec)
{
    return spec_has(spec, PARAM_QUANT) && spec->params[PARAM_QUANT].word != QUANT_NONE;
}

static inline bool spec_has_word(const struct spec *spec, enum param param, unsigned word)
{
    return spec->params[param].form == NUMBER_WORD && spec->params[param].word == word;
}

/* These read a parameter and write it back resolved, default included, so that a planned spec is
 * canonical. spec_real refuses inf, NaN, and a nonzero value that rounds to 0 or inf in the dtype's
 * working type. */
bool spec_real(struct spec *spec, enum param param, double fallback, double *value,
               struct error *error);
/* The same for a parameter that stays a float64 whatever the dtype. */
bool spec_float64(struct spec *spec, enum param param, double fallback, double *value,
                  struct error *error);
bool spec_integer(struct spec *spec, enum param param, int128 fallback, int128 min, int128 max,
                  int128 *value, struct error *error);
unsigned spec_word(struct spec *spec, enum param param, unsigned fallback);
/* `key` is for the message. */
bool number_integer(const struct number *number, const char *key, int128 min, int128 max,
                    int128 *value, struct error *error);
