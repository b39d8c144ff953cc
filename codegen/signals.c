/* What a kernel's polls call. CPython only notes a signal when it arrives: the main thread must take
   the GIL and run its handler. The GIL may take some milliseconds to get, so that is done rarely. */
#include <time.h>

enum { BETWEEN_CHECKS = 200 }; /* milliseconds */
static _Thread_local int is_main;
static object *raised; /* a list of what handlers have raised, for Python to take and raise again */

static int64_t milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Whether a handler has raised. */
static int is_interrupted(void) {
    static int64_t next;
    if (!is_main || milliseconds() < next) return 0;
    int state = PyGILState_Ensure(), has_raised = PyErr_CheckSignals() < 0;
    if (has_raised) {
        object *type, *error, *traceback;
        PyErr_Fetch(&type, &error, &traceback);
        PyErr_NormalizeException(&type, &error, &traceback);
        if (traceback) PyException_SetTraceback(error, traceback);
        if (PyList_Append(raised, error)) PyErr_Clear();
        Py_DecRef(type), Py_DecRef(error), Py_DecRef(traceback);
    }
    PyGILState_Release(state);
    next = milliseconds() + BETWEEN_CHECKS;
    return has_raised;
}

cinnlite_poll *cinnlite_get_poll(void) { return is_interrupted; }

static void become_main(void) { is_main = 1; }
static int find_main(void *unused) { return (void)unused, become_main(), 0; }

/* The list `raised`. Python makes pending calls on its main thread, which in the child of a fork is
   the one that forked. The caller holds the GIL. */
static object *watch_signals(void) {
    if (!raised && (raised = PyList_New(0))) {
        Py_AddPendingCall(find_main, 0);
        pthread_atfork(0, 0, become_main);
    }
    return raised;
}
