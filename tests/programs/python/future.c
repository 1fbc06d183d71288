/* Passes for a version of CPython that is yet to come. */
#include "burn.h"

const unsigned long Py_Version = 0x036300f0;

FRAME int PyEval_EvalFrameEx(void) {
    BURN(0.1);
    return 0;
}

FRAME int main(void) {
    return PyEval_EvalFrameEx();
}
