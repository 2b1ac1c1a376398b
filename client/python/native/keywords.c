#include "client/python/native/native.h"

#include <math.h>
#include <string.h>

#include "kernels/base/default_env.h"

static bool set_text(struct request *request, enum key key, struct text value)
{
    struct error error;
    return request_set(request, key, value, &error) || report_error(&error);
}

/* The text lasts as long as the string. `field` is for the error. */
static bool borrow_text(PyObject *string, const char *field, struct text *text)
{
    struct error error;
    Py_ssize_t length = 0;
    const char *data = PyUnicode_AsUTF8AndSize(string, &length);
    *text = (struct text){.data = data, .length = (size_t)length};
    if (!data) {
        if (!PyErr_ExceptionMatches(PyExc_UnicodeError))
            return false;
        PyErr_Clear();
        fail_key(&error, field, "must be UTF-8");
        return report_error(&error);
    }
    if (memchr(data, '\0', text->length)) {
        fail_key(&error, field, "a NUL character is not allowed");
        return report_error(&error);
    }
    return true;
}

static bool set_string(struct request *request, enum key key, PyObject *value)
{
    struct text text;
    return borrow_text(value, key_info(key)->name, &text) && set_text(request, key, text);
}

static bool set_float(struct request *request, enum key key, double value)
{
    char *digits = PyOS_double_to_string(value, 'r', 0, Py_DTSF_ADD_DOT_0, NULL);
    if (!digits)
        return false;
    const bool ok = set_text(request, key, text_of(digits));
    PyMem_Free(digits);
    return ok;
}

/* Dtypes, lists, slices, NumPy's scalars and so on are spelled by the code that `Client` uses. */
static bool set_object(struct request *request, enum key key, PyObject *value)
{
    PyObject *arguments = Py_BuildValue("(sO)", key_info(key)->name, value);
    PyObject *string = call_package("tensorwell._spec", "encode_value", arguments);
    const bool ok = string && set_string(request, key, string);
    Py_XDECREF(string);
    return ok;
}

/* False, with no exception, unless the value is an int of 64 bits. */
static bool read_int(PyObject *value, long long *integer)
{
    int overflow = 0;
    if (!PyLong_CheckExact(value))
        return false;
    *integer = PyLong_AsLongLongAndOverflow(value, &overflow);
    return !overflow;
}

/* False, with no exception, unless the value is a tuple of ints that could be a shape. */
static bool read_extents(PyObject *value, struct shape_text *text)
{
    uint64_t extents[MAX_RANK] = {0};
    if (!PyTuple_Check(value) || PyTuple_Size(value) > MAX_RANK)
        return false;
    const int rank = (int)PyTuple_Size(value);
    for (int axis = 0; axis < rank; axis++) {
        long long extent = 0;
        if (!read_int(PyTuple_GetItem(value, axis), &extent) || extent < 0)
            return false;
        extents[axis] = (uint64_t)extent;
    }
    *text = shape_text(extents, rank, ",");
    return true;
}

static bool takes_number(enum key key)
{
    return key == KEY_SHAPE || key_syntax(key) == SYNTAX_NUMBER;
}

/* The common values run no Python code, which would cost as much as a small fill. */
static bool set_value(struct request *request, enum key key, PyObject *value)
{
    if (PyUnicode_Check(value))
        return set_string(request, key, value);
    long long integer = 0;
    if (takes_number(key) && read_int(value, &integer)) {
        const struct digits digits = integer_digits(integer);
        return set_text(request, key, text_of(digits.text));
    }
    struct shape_text extents;
    if (key == KEY_SHAPE && read_extents(value, &extents))
        return set_text(request, key, text_of(extents.text));
    if (takes_number(key) && PyFloat_CheckExact(value)) {
        const double real = PyFloat_AsDouble(value);
        if (isless(fabs(real), 0x1p53)) /* above, the shortest digits name another integer */
            return set_float(request, key, real);
    }
    return set_object(request, key, value);
}

static bool set_keyword(struct request *request, PyObject *name, PyObject *value)
{
    struct error error;
    struct text spelling;
    enum key key = 0;
    if (!borrow_text(name, "key", &spelling))
        return false;
    if (!key_find(spelling, &key, &error))
        return report_error(&error);
    const bool ok = set_value(request, key, value);
    request->shape_continues = false;
    return ok;
}

bool keywords_decode(PyObject *keywords, struct request *request)
{
    PyObject *name = NULL, *value = NULL;
    Py_ssize_t position = 0;
    bool ok = true;
    /* Python's own conversions of floats follow the thread's modes too. */
    const struct host_modes host = default_env_enter();
    while (ok && PyDict_Next(keywords, &position, &name, &value))
        ok = value == Py_None || set_keyword(request, name, value);
    default_env_leave(&host);
    if (ok && request->format != FORMAT_RAW) {
        struct error error;
        fail_key(&error, "format", "an array is always raw");
        return report_error(&error);
    }
    return ok;
}
