#include "client/cli/extension.h"

#include <string.h>

#include "client/verify/input.h"

/* Extensions of formats that are not ours. Others, such as .dat or .f32, promise nothing. */
static const char foreign[] = "arrow avro bz2 ckpt csv dcm engine feather fits flac ggml gguf gz "
                              "h5 hdf5 ipc joblib jpeg jpg jsonl keras mat mlx msgpack mtx nc nii "
                              "npz onnx orc parquet pickle pkl png pq pt pth tar tflite "
                              "tfrecord tgz tif tiff tsv wav xlsx xml xz yaml yml zarr zip zst";

bool extension_misleads(const char *path, enum format written)
{
    const char *dot = path ? strrchr(basename(path), '.') : NULL;
    if (!dot || !dot[1])
        return false;
    const struct text extension = text_of(dot + 1);
    if (format_of_path(path) != FORMAT_COUNT)
        return format_of_path(path) != written;
    if (text_is(extension, "txt"))
        return written != FORMAT_JSON;
    if (text_names(extension, "safetensor", "sft st"))
        return written != FORMAT_SAFETENSORS;
    return text_names(extension, "numpy", foreign);
}

bool check_extension(const char *path, enum format written, const char *option, struct error *error)
{
    if (!extension_misleads(path, written))
        return true;
    return fail(error, STATUS_INVALID,
                "%.300s would get %s, which is not what %.20s stands for; name it %s, or give %s%s "
                "to write it all the same",
                path, written == FORMAT_RAW ? "raw bytes" : formats[written].name,
                strrchr(path, '.'),
                written == FORMAT_SAFETENSORS ? ".safetensors"
                                              : ".npy, .safetensors, .json, .pb or, for raw, .bin",
                option, formats[written].name);
}
