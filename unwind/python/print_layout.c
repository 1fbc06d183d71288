/* Prints the entry of src/layouts.rs for the CPython whose headers it is compiled with. */
#define Py_BUILD_CORE 1
#define NDEBUG 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#define NUMBER(name, value) printf("        %s: %zu,\n", #name, (size_t)(value))
#define OFFSET(name, type, member) NUMBER(name, offsetof(type, member))
#define SOME(name, type, member) printf("        %s: Some(%zu),\n", #name, offsetof(type, member))
#define WORD(name, word) printf("        %s: %s,\n", #name, word)

/* These structures change between patch releases, so from 3.13 on CPython publishes their offsets. */
#if PY_MINOR_VERSION >= 13
#define LISTED(name, type, member, published)                                                      \
    printf("        %s: Published(%zu),\n", #name, offsetof(_Py_DebugOffsets, published))
#else
#define LISTED(name, type, member, published)                                                      \
    printf("        %s: Fixed(%zu),\n", #name, offsetof(type, member))
#endif

#define STATE_BIT(name, member)                                                                    \
    do {                                                                                           \
        PyASCIIObject string = {0};                                                                \
        uint32_t bits;                                                                             \
        string.state.member = 1;                                                                   \
        memcpy(&bits, &string.state, sizeof bits);                                                 \
        NUMBER(name, __builtin_ctz(bits));                                                         \
    } while (0)

static void print_threads(void) {
    LISTED(first_interpreter, _PyRuntimeState, interpreters.head, runtime_state.interpreters_head);
    LISTED(next_interpreter, PyInterpreterState, next, interpreter_state.next);
#if PY_MINOR_VERSION >= 11
    LISTED(first_thread, PyInterpreterState, threads.head, interpreter_state.threads_head);
#else
    LISTED(first_thread, PyInterpreterState, tstate_head, );
#endif
    OFFSET(next_thread, PyThreadState, next);
    OFFSET(thread_id, PyThreadState, thread_id);
#if PY_MINOR_VERSION >= 13
    OFFSET(thread_frame, PyThreadState, current_frame);
    WORD(chain, "EntryFrames");
#elif PY_MINOR_VERSION >= 11
    OFFSET(thread_frame, PyThreadState, cframe);
    printf("        chain: CFrames(%zu, %zu),\n", offsetof(_PyCFrame, current_frame),
           offsetof(_PyCFrame, previous));
#else
    OFFSET(thread_frame, PyThreadState, frame);
    WORD(chain, "FrameObjects");
#endif
}

#if PY_MINOR_VERSION >= 11
static void print_frames(void) {
    OFFSET(data_stack_chunk, PyThreadState, datastack_chunk);
    OFFSET(chunk_previous, _PyStackChunk, previous);
    OFFSET(chunk_data, _PyStackChunk, data);
    OFFSET(data_stack_top, PyThreadState, datastack_top);
    OFFSET(data_stack_limit, PyThreadState, datastack_limit);
    OFFSET(frame_previous, _PyInterpreterFrame, previous);
#if PY_MINOR_VERSION >= 13
    OFFSET(frame_code, _PyInterpreterFrame, f_executable);
    OFFSET(frame_instruction, _PyInterpreterFrame, instr_ptr);
#else
    OFFSET(frame_code, _PyInterpreterFrame, f_code);
    OFFSET(frame_instruction, _PyInterpreterFrame, prev_instr);
#endif
    OFFSET(frame_owner, _PyInterpreterFrame, owner);
    OFFSET(code_name, PyCodeObject, co_qualname);
    OFFSET(code_bytecode, PyCodeObject, co_code_adaptive);
    OFFSET(code_first_traceable, PyCodeObject, _co_firsttraceable);
#if PY_MINOR_VERSION >= 12
    SOME(code_version, PyCodeObject, co_version);
    printf("        code_frame_words: &[%zu],\n", offsetof(PyCodeObject, co_framesize));
#else
    printf("        code_frame_words: &[%zu, %zu],\n", offsetof(PyCodeObject, co_nlocalsplus),
           offsetof(PyCodeObject, co_stacksize));
    NUMBER(other_frame_words, FRAME_SPECIALS_SIZE);
#endif
#if PY_MINOR_VERSION >= 14 && defined Py_GIL_DISABLED
    SOME(frame_bytecode_copy, _PyInterpreterFrame, tlbc_index);
    OFFSET(code_bytecode_copies, PyCodeObject, co_tlbc);
#endif
}
#else
static void print_frames(void) {
    OFFSET(frame_previous, PyFrameObject, f_back);
    OFFSET(frame_code, PyFrameObject, f_code);
    OFFSET(frame_instruction, PyFrameObject, f_lasti);
    OFFSET(code_name, PyCodeObject, co_name);
}
#endif

static void print_objects(void) {
    OFFSET(code_file, PyCodeObject, co_filename);
    OFFSET(code_first_line, PyCodeObject, co_firstlineno);
#if PY_MINOR_VERSION >= 10
    OFFSET(code_line_table, PyCodeObject, co_linetable);
#else
    OFFSET(code_line_table, PyCodeObject, co_lnotab);
#endif
    OFFSET(object_type, PyObject, ob_type);
    OFFSET(object_size, PyVarObject, ob_size);
    OFFSET(type_name, PyTypeObject, tp_name);
    OFFSET(bytes_data, PyBytesObject, ob_sval);
    OFFSET(string_length, PyASCIIObject, length);
    OFFSET(string_state, PyASCIIObject, state);
    STATE_BIT(string_width_bit, kind);
    STATE_BIT(string_compact_bit, compact);
    STATE_BIT(string_ascii_bit, ascii);
    NUMBER(ascii_data, sizeof(PyASCIIObject));
    NUMBER(string_data, sizeof(PyCompactUnicodeObject));
}

int main(void) {
    puts("    Layout {");
    NUMBER(minor_version, PY_MINOR_VERSION);
#ifdef Py_GIL_DISABLED
    WORD(is_free_threaded, "true");
#endif
    print_threads();
    print_frames();
    print_objects();
    puts("        ..Layout::ABSENT\n    },");
    return 0;
}
