/* The ways from a kernel back into Python: polls, and call backs.

   CPython only notes a signal when it arrives: the main thread must take the GIL and run its
   handler. The GIL may take some milliseconds to get, so a poll does that rarely. */
#include <time.h>

enum { BETWEEN_CHECKS = 200 }; /* milliseconds */
static _Thread_local int is_main;
static object *raised; /* by thread, what has ended its kernel, for Python to take and raise again */
static object *serve;  /* the function that makes call backs */

static void keep_error(void) {
    object *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback) PyException_SetTraceback(error, traceback);
    object *thread = Py_BuildValue("k", PyThread_get_thread_ident());
    if (!thread || PyDict_SetItem(raised, thread, error)) PyErr_Clear();
    Py_DecRef(thread), Py_DecRef(type), Py_DecRef(error), Py_DecRef(traceback);
}

void cinnlite_serve_by(void *function) { serve = function; }

/* Whether it has raised. */
int cinnlite_call_back(int64_t number, int64_t *words) {
    int state = PyGILState_Ensure();
    object *done = PyObject_CallFunction(serve, "LL", (long long)number, (long long)(intptr_t)words);
    if (!done) keep_error();
    Py_DecRef(done);
    PyGILState_Release(state);
    return !done;
}

static void call_each(const void *function, int64_t begin, int64_t end, int64_t worker) {
    if ((void)worker, begin == end) return;
    int state = PyGILState_Ensure();
    for (; begin < end; begin++) {
        object *done = PyObject_CallFunction((object *)function, "L", (long long)begin);
        if (!done) keep_error();
        Py_DecRef(done);
    }
    PyGILState_Release(state);
}

/* Calls a function of Python on each of range(count). The caller does not hold the GIL. */
void cinnlite_in_threads(void *function, int64_t count, int64_t threads) {
    cinnlite_parallel_for(call_each, function, count, CINNLITE_MIN_WORK, threads);
}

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
    if (has_raised) keep_error();
    PyGILState_Release(state);
    next = milliseconds() + BETWEEN_CHECKS;
    return has_raised;
}

cinnlite_poll *cinnlite_get_poll(void) { return is_interrupted; }

static void become_main(void) { is_main = 1; }
static int find_main(void *unused) { return (void)unused, become_main(), 0; }

/* The dict `raised`. Python makes pending calls on its main thread, which in the child of a fork is
   the one that forked. The caller holds the GIL. */
static object *watch_signals(void) {
    if (!raised && (raised = PyDict_New())) {
        Py_AddPendingCall(find_main, 0);
        pthread_atfork(0, 0, become_main);
    }
    return raised;
}
