#include "client/python/native/native.h"

#include "client/engine/process.h"
#include "client/python/native/dlpack_types.h"
#include "proto/spec/values.h"

static bool find_dtype(DLDataType type, const struct dtype **found, struct error *error)
{
    for (const struct dtype *dtype = dtypes; dtype < dtypes + DTYPE_COUNT; dtype++) {
        const DLDataType ours = dlpack_type(dtype);
        if (type.code == ours.code && type.bits == ours.bits && type.lanes == ours.lanes) {
            *found = dtype;
            return true;
        }
    }
    fail_key(error, "out", "its dtype (DLPack code %d, bits %d, lanes %d) is not one of ",
             type.code, type.bits, type.lanes);
    for (size_t k = 0; k < DTYPE_COUNT; k++)
        error_list(error, dtypes[k].name);
    return false;
}

static bool find_gpu(DLDevice device, int *gpu, struct error *error)
{
    if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) {
        *gpu = HOST_MEMORY;
        return true;
    }
    if (device.device_type != kDLCUDA && device.device_type != kDLCUDAManaged)
        return fail_key(error, "out",
                        "is on a device of DLPack type %d; it must be on the CPU or a CUDA GPU",
                        (int)device.device_type);
    *gpu = device.device_id;
    return *gpu >= 0 || fail_key(error, "out", "is on GPU %d, which cannot be", *gpu);
}

static bool check_rank(Py_ssize_t rank, struct error *error)
{
    return (rank >= 0 && rank <= MAX_RANK) ||
           fail_key(error, "out", "has %zd axes, and the most is %d", rank, MAX_RANK);
}

/* False on overflow. CuPy 14.2 divides a negative stride by the element's size as unsigned, so a
 * product from 2^63 to 2^64, which no array could have, stands for the negative stride that it
 * wraps to. */
static bool stride_in_bytes(int64_t stride, size_t element_bytes, int64_t *bytes)
{
    uint64_t as_unsigned = 0;
    return !__builtin_mul_overflow(stride, element_bytes, bytes) ||
           !__builtin_mul_overflow(stride, element_bytes, &as_unsigned);
}

static bool read_axes(const DLTensor *tensor, struct destination *destination, struct error *error)
{
    bool is_empty = false, too_large = false;
    int64_t row_major_stride = 1; /* DLPack's meaning of NULL strides */
    destination->shape.rank = tensor->ndim;
    for (int axis = tensor->ndim - 1; axis >= 0; axis--) {
        const int64_t extent = tensor->shape[axis];
        const int64_t stride = tensor->strides ? tensor->strides[axis] : row_major_stride;
        if (extent < 0)
            return fail_key(error, "out", "has a negative extent");
        destination->shape.extents[axis] = (uint64_t)extent;
        if (extent == 0)
            is_empty = true;
        /* An axis of one element may have any stride. */
        if (!stride_in_bytes(stride, destination->dtype->size, &destination->strides[axis]) &&
            extent > 1)
            too_large = true;
        if (__builtin_mul_overflow(row_major_stride, extent, &row_major_stride))
            too_large = true;
    }
    if (is_empty)
        return true;
    if (too_large)
        return fail_key(error, "out", "must span under 2^63 bytes");
    return tensor->data || fail_key(error, "out", "has elements, but no memory");
}

static bool read_tensor(const DLTensor *tensor, struct destination *destination,
                        struct error *error)
{
    destination->memory = tensor->data;
    if (tensor->data)
        destination->memory += tensor->byte_offset;
    return find_gpu(tensor->device, &destination->gpu, error) &&
           find_dtype(tensor->dtype, &destination->dtype, error) &&
           check_rank(tensor->ndim, error) && read_axes(tensor, destination, error);
}

static bool read_capsule(PyObject *capsule, enum access access, struct destination *destination,
                         struct error *error)
{
    if (PyCapsule_IsValid(capsule, "dltensor")) {
        const DLManagedTensor *legacy = PyCapsule_GetPointer(capsule, "dltensor");
        return read_tensor(&legacy->dl_tensor, destination, error);
    }
    if (!PyCapsule_IsValid(capsule, "dltensor_versioned"))
        return fail_key(error, "out", "its __dlpack__ gave no unused DLPack capsule");
    const DLManagedTensorVersioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (managed->version.major != DLPACK_MAJOR_VERSION)
        return fail_key(error, "out", "is exported by DLPack %u, and only %d is known",
                        managed->version.major, DLPACK_MAJOR_VERSION);
    if (access == TO_WRITE && managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY)
        return fail_key(error, "out", "is read-only");
    if (access == TO_WRITE && managed->flags & DLPACK_FLAG_BITMASK_IS_COPIED)
        return fail_key(error, "out", "is exported as a copy, so it cannot be filled in place");
    return read_tensor(&managed->dl_tensor, destination, error);
}

bool shape_read(PyObject *tuple, struct shape *shape)
{
    struct error error;
    const Py_ssize_t rank = PyTuple_Size(tuple);
    if (rank < 0)
        return false;
    if (!check_rank(rank, &error))
        return report_error(&error);
    shape->rank = (int)rank;
    for (int axis = 0; axis < shape->rank; axis++) {
        shape->extents[axis] = PyLong_AsUnsignedLongLong(PyTuple_GetItem(tuple, axis));
        if (PyErr_Occurred())
            return false;
    }
    return true;
}

/* NumPy's DLPack has no bfloat16 or float8, and no strides that are not whole elements. PyTorch's
 * has no float8 before 2.10. */
static bool read_description(PyObject *description, struct destination *destination)
{
    PyObject *address = NULL, *shape = NULL, *strides = NULL;
    const char *dtype = NULL;
    struct error error;
    destination->gpu = HOST_MEMORY;
    if (!PyArg_ParseTuple(description, "OsOO|i", &address, &dtype, &shape, &strides,
                          &destination->gpu) ||
        !shape_read(shape, &destination->shape))
        return false;
    if (!parse_dtype(text_of(dtype), &destination->dtype, &error))
        return report_error(&error);
    for (int axis = 0; axis < destination->shape.rank; axis++) {
        PyObject *stride = PyTuple_GetItem(strides, axis);
        if (!stride)
            return false;
        destination->strides[axis] = PyLong_AsLongLong(stride);
        if (PyErr_Occurred())
            return false;
    }
    destination->memory = PyLong_AsVoidPtr(address);
    return !PyErr_Occurred();
}

bool destination_read(PyObject *object, enum access access, struct destination *destination)
{
    struct error error;
    if (PyTuple_Check(object))
        return read_description(object, destination);
    return read_capsule(object, access, destination, &error) || report_error(&error);
}
