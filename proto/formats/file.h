/* A file has a known size, and its bytes are computed as they are read. Every route and command
 * that hands out bytes reads one. An open file is for one thread at a time: to read from several,
 * open it once for each. */
#pragma once

#include "kernels/engine/reader.h"
#include "proto/spec/text.h"
#include "proto/spec/xxh3.h"

/* The first member of each kind's own struct. segment.h has what a kind must supply. */
struct file {
    uint64_t size;
    const char *media_type;
    bool seekable;           /* a client may ask for a range */
    bool is_in_memory;       /* it costs nothing to make */
    struct hash128 identity; /* of all that the bytes depend on: the ETag */
    /* If it holds one tensor: */
    const struct device *device; /* after file_prepare, the one that will begin the range */
    char *url;                   /* that tensor's canonical URL, which the file owns */

    /* The rest is for the file's kind and its reader. */
    const struct file_kind *kind;
    struct tensor *tensor; /* the only one, if the file has opened it; closed with the file */
    /* If the file cuts its tensors into segments that alternate with others, how many tensors it
     * has. 0 if each tensor is one segment. */
    size_t interleaved;
    struct open_samples *samples; /* of a dataset's interleaved file */
    struct file_reader *reader;   /* NULL until the first read */
};

/* Reads `length` bytes, which must lie within the file. Reads may come in any order. While each
 * begins where the last one ended, the device works ahead. */
bool file_read_at(struct file *file, uint64_t offset, size_t length, void *out,
                  struct error *error);
/* The same with no copy where the bytes lie in memory already, as in a slab. It gives 1 to
 * `capacity` bytes, in `scratch` or elsewhere, which stay there until the next call on the file.
 * `offset` must be below the size. */
bool file_span_at(struct file *file, uint64_t offset, uint8_t *scratch, size_t capacity,
                  struct span *span, struct error *error);
/* Optional: announces that this range will be read next, in order. The device then works ahead from
 * the first read on, and no further than the range. It fails now if a generator cannot start there,
 * or if the memory for reading is refused. */
bool file_prepare(struct file *file, uint64_t offset, uint64_t length, struct error *error);
void file_close(struct file *file); /* accepts NULL */

/* What an open file keeps of its generators, for the next consecutive read. */
struct file_states {
    bool has_sequence;    /* so a seek is costly */
    double pool_fraction; /* of cuRAND's pool of generators */
};
struct file_states file_states(const struct file *file);

/* What a byte of a file belongs to. */
struct file_location {
    /* From this byte on, at least so many belong to the same tensor, or to none. Never 0. */
    uint64_t length;

    /* The tensor: as a shard's header declares it, a field with all of the dataset's samples, or a
     * whole Zarr array. The name lasts as long as the file is open. */
    const char *name;
    const struct dtype *dtype;
    int rank;
    uint64_t shape[MAX_RANK];
    uint64_t element; /* its flat index, in the tensor's order */
    unsigned packed;  /* if not 0, the byte holds so many bools, with `element` in its lowest bit */
};

/* Computes no element. False for a byte of no tensor (headers, padding, JSON, a recipe's static
 * file), and then only `length` is set. `offset` must be below the size. */
bool file_locate(const struct file *file, uint64_t offset, struct file_location *location);

/* A file of bytes from malloc. It takes them, even if it fails; NULL stands for no memory. */
struct file *memory_file(const char *media_type, char *bytes, size_t length, struct error *error);
/* A file of bytes that outlive it. Opening it costs the same at any size. */
struct file *borrowed_file(const char *media_type, struct text bytes, struct hash128 identity,
                           struct error *error);

/* The last of `count` ascending offsets that is at most `position`. The first must be. */
size_t offset_at_or_before(const uint64_t *offsets, size_t count, uint64_t position);
