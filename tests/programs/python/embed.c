/* Runs Python from C, and C from that Python. */
#include <Python.h>

#include "burn.h"

static PyObject *kernel(PyObject *self, PyObject *unused) {
    BURN(0.2);
    Py_RETURN_NONE;
}

static PyMethodDef method = {"kernel", kernel, METH_NOARGS, NULL};

int main(void) {
    Py_InitializeEx(0);
    PyModule_AddObject(PyImport_AddModule("__main__"), "kernel", PyCFunction_New(&method, NULL));
    int status = PyRun_SimpleString("def step(): kernel()\nstep()");
    return Py_FinalizeEx() || status;
}
