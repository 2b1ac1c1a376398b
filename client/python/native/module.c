/* tensorwell._engine: the engine in Python's process. _engine.pyi describes each function. */
#include "client/python/native/native.h"

#include "client/engine/process.h"
#include "kernels/base/default_env.h"

/* What a fill or a comparison begins with: its arguments `spec`, `destination` and `stream`. */
struct call {
    struct request request;
    struct destination destination;
    struct queue queue;
    enum access access;
};

static bool call_read(struct call *call, PyObject *spec, PyObject *destination, PyObject *stream,
                      enum access access)
{
    call->access = access;
    call->request = (struct request){0};
    call->queue = (struct queue){.waits = stream == Py_None};
    if (stream != Py_None) {
        call->queue.stream = PyLong_AsVoidPtr(stream);
        if (PyErr_Occurred())
            return false;
    }
    if (!keywords_decode(spec, &call->request))
        return false;
    if (access == TO_READ && call->request.random_seed) {
        struct error error;
        fail_key(&error, "seed", "cannot be random in verify: give the one that made the array");
        return report_error(&error);
    }
    return destination_read(destination, access, &call->destination);
}

static PyObject *output_shape(const struct plan *plan)
{
    PyObject *shape = PyTuple_New(plan->rank);
    for (int axis = 0; shape && axis < plan->rank; axis++) {
        PyObject *extent = PyLong_FromUnsignedLongLong(plan->shape[axis]);
        if (!extent || PyTuple_SetItem(shape, axis, extent) != 0)
            Py_CLEAR(shape);
    }
    return shape;
}

static PyObject *element_bytes(const uint8_t *element, const struct plan *plan)
{
    return PyBytes_FromStringAndSize((const char *)element, (Py_ssize_t)plan->dtype->size);
}

static PyObject *call_compare(const struct call *call, const struct plan *plan)
{
    struct verdict verdict;
    if (!compare_in_chunks(plan, &call->destination, &call->queue, &verdict))
        return NULL;
    if (verdict.mismatches.count == 0)
        return Py_NewRef(Py_None);
    return Py_BuildValue("(NsKKNN)", output_shape(plan), plan->dtype->name,
                         verdict.mismatches.count, verdict.mismatches.first,
                         element_bytes(verdict.first.actual, plan),
                         element_bytes(verdict.first.expected, plan));
}

/* Warns about `plan`, and writes or compares `box`. A warning may be an error, so warnings come
 * first. */
static PyObject *call_finish(const struct call *call, const struct plan *plan,
                             const struct plan *box)
{
    struct layout layout;
    struct error error;
    if (call->access == TO_READ)
        return report_warnings(&call->request, plan) ? call_compare(call, box) : NULL;
    if (!layout_create(&layout, box, call->destination.strides, &error)) {
        report_error(&error);
        return NULL;
    }
    if (!report_warnings(&call->request, plan) ||
        !fill_in_chunks(box, &layout, &call->destination, &call->queue))
        return NULL;
    return Py_NewRef(Py_None);
}

typedef bool fit_fn(struct request *request, const struct destination *destination,
                    struct plan *plan, struct error *error);

static PyObject *call_for_whole(PyObject *arguments, fit_fn *fit, enum access access)
{
    PyObject *spec = NULL, *destination = NULL, *stream = NULL;
    struct call call;
    struct plan plan;
    struct error error;
    if (!PyArg_ParseTuple(arguments, "O!OO", &PyDict_Type, &spec, &destination, &stream) ||
        !call_read(&call, spec, destination, stream, access))
        return NULL;
    if (!fit(&call.request, &call.destination, &plan, &error)) {
        report_error(&error);
        return NULL;
    }
    return call_finish(&call, &plan, &plan);
}

static PyObject *call_for_box(PyObject *arguments, enum access access)
{
    PyObject *spec = NULL, *destination = NULL, *stream = NULL, *extents = NULL, *starts = NULL;
    struct call call;
    struct shape whole, corner;
    struct plan plan, box;
    struct error error;
    if (!PyArg_ParseTuple(arguments, "O!OOOO", &PyDict_Type, &spec, &destination, &stream, &extents,
                          &starts) ||
        !call_read(&call, spec, destination, stream, access) || !shape_read(extents, &whole) ||
        !shape_read(starts, &corner))
        return NULL;
    if (!fit_box(&call.request, &call.destination, &whole, &corner, &plan, &box, &error)) {
        report_error(&error);
        return NULL;
    }
    return call_finish(&call, &plan, &box);
}

static PyObject *fill(PyObject *module, PyObject *arguments)
{
    (void)module;
    return call_for_whole(arguments, fit_array, TO_WRITE);
}

static PyObject *fill_new(PyObject *module, PyObject *arguments)
{
    (void)module;
    return call_for_whole(arguments, fit_new_array, TO_WRITE);
}

static PyObject *fill_box(PyObject *module, PyObject *arguments)
{
    (void)module;
    return call_for_box(arguments, TO_WRITE);
}

static PyObject *compare(PyObject *module, PyObject *arguments)
{
    (void)module;
    return call_for_whole(arguments, fit_array, TO_READ);
}

static PyObject *compare_box(PyObject *module, PyObject *arguments)
{
    (void)module;
    return call_for_box(arguments, TO_READ);
}

static bool plan_read(PyObject *arguments, struct request *request, struct plan *plan)
{
    PyObject *spec = NULL;
    struct error error;
    *request = (struct request){0};
    if (!PyArg_ParseTuple(arguments, "O!", &PyDict_Type, &spec) || !keywords_decode(spec, request))
        return false;
    if (request_plan(request, plan, &error))
        return true;
    report_error(&error);
    return false;
}

static PyObject *describe(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct request request;
    struct plan plan;
    if (!plan_read(arguments, &request, &plan))
        return NULL;
    return Py_BuildValue("(Nss)", output_shape(&plan), plan.dtype->name,
                         plan.spec.column_major ? "F" : "C");
}

static PyObject *url(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct request request;
    struct plan plan;
    struct error error;
    if (!plan_read(arguments, &request, &plan))
        return NULL;
    char *text = process_url(&request, &plan, &error);
    if (!text) {
        report_error(&error);
        return NULL;
    }
    PyObject *result = PyUnicode_FromString(text);
    free(text);
    return result;
}

static PyObject *in_default_modes(PyObject *module, PyObject *function)
{
    (void)module;
    const struct host_modes host = default_env_enter();
    PyObject *result = PyObject_CallNoArgs(function);
    default_env_leave(&host);
    return result;
}

static PyMethodDef functions[] = {
    {.ml_name = "fill", .ml_meth = fill, .ml_flags = METH_VARARGS},
    {.ml_name = "fill_new", .ml_meth = fill_new, .ml_flags = METH_VARARGS},
    {.ml_name = "fill_box", .ml_meth = fill_box, .ml_flags = METH_VARARGS},
    {.ml_name = "compare", .ml_meth = compare, .ml_flags = METH_VARARGS},
    {.ml_name = "compare_box", .ml_meth = compare_box, .ml_flags = METH_VARARGS},
    {.ml_name = "describe", .ml_meth = describe, .ml_flags = METH_VARARGS},
    {.ml_name = "url", .ml_meth = url, .ml_flags = METH_VARARGS},
    {.ml_name = "in_default_modes", .ml_meth = in_default_modes, .ml_flags = METH_O},
    {0},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "tensorwell._engine",
    .m_doc = "Tensorwell's engine, in this process.",
    .m_methods = functions,
};

PyMODINIT_FUNC PyInit__engine(void);

PyMODINIT_FUNC PyInit__engine(void)
{
    return PyModuleDef_Init(&definition);
}
