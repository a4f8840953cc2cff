// A Python extension with leaks.

#include <Python.h>

static PyObject* call(PyObject* module, PyObject* function) {
  (void)module;
  PyObject* result = PyObject_CallNoArgs(function);  // calls back
  Py_XINCREF(result);
  Py_XDECREF(result);
  return result;
}

static void* volatile taken;

static PyObject* take(PyObject* module, PyObject* size) {
  (void)module;
  const size_t bytes = PyLong_AsSize_t(size);
  PyThreadState* const state = PyEval_SaveThread();
  taken = malloc(bytes);  // without the GIL
  PyEval_RestoreThread(state);
  Py_RETURN_NONE;
}

static PyObject* encoded_length(PyObject* module, PyObject* text) {
  (void)module;
  PyObject* encoded = PyUnicode_AsEncodedString(text, "utf-16", NULL);  // lacks a Py_DECREF
  return encoded ? PyLong_FromSsize_t(PyBytes_Size(encoded)) : NULL;
}

static PyObject* call_and_forget(PyObject* module, PyObject* function) {
  (void)module;
  if (PyObject_CallNoArgs(function) == NULL) return NULL;
  Py_RETURN_NONE;
}

static PyMethodDef functions[] = {{"call_and_forget", call_and_forget, METH_O, NULL},
                                  {"call", call, METH_O, NULL},
                                  {"take", take, METH_O, NULL},
                                  {"encoded_length", encoded_length, METH_O, NULL},
                                  {NULL, NULL, 0, NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "extension", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit_extension(void) {
  return PyModule_Create(&definition);
}
