#include "client/python/native/report.h"

#include <string.h>

#include "proto/spec/warnings.h"

PyObject *call_package(const char *module, const char *function, PyObject *arguments)
{
    if (!arguments)
        return NULL;
    PyObject *imported = PyImport_ImportModule(module);
    PyObject *callable = imported ? PyObject_GetAttrString(imported, function) : NULL;
    PyObject *result = callable ? PyObject_CallObject(callable, arguments) : NULL;
    Py_XDECREF(callable);
    Py_XDECREF(imported);
    Py_DECREF(arguments);
    return result;
}

/* A message may cut what it quotes in mid-character. */
static PyObject *lenient_text(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

bool report_error(const struct error *error)
{
    PyObject *arguments = Py_BuildValue("(iNN)", (int)error->status, lenient_text(error->detail),
                                        lenient_text(error->field));
    PyObject *exception = call_package("tensorwell._errors", "refusal", arguments);
    if (exception) {
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
        Py_DECREF(exception);
    }
    return false;
}

bool report_warnings(const struct request *request, const struct plan *plan)
{
    char message[MAX_SPEC_WARNING_BYTES];
    if (!spec_warning(request, plan, message))
        return true;
    PyObject *result = call_package("tensorwell._errors", "warn", Py_BuildValue("((s))", message));
    Py_XDECREF(result);
    return result != NULL;
}
