/* Replays a call that Python has checked before. It knows no rule about arguments: it describes
   them, looks for the plan that `replay.py` stored under that description, and follows it. */

/* A plan is this, then the kernel's words, an `operand` for each argument and each array of `out`,
   and a `result` for each array to return. */
struct plan {
    int (*entry)(const word *, cinnlite_pool *, int64_t, cinnlite_poll *);
    word words, results, several;
    word is_light; /* whether it is over too soon to need threads, or to give up the GIL */
};
enum { FIXED, READ, WRITTEN, FLOAT32, FLOAT64, NUMPY_SCALAR, ALIAS };
/* `at` numbers its word. An array spans the bytes from `low` to `high`, counted from that word.
   An alias must start at `low` in the array whose word it is. */
struct operand { word kind, at, low, high; };
struct result { word given, at; object *dtype; const word *shape; word rank, itemsize; };
enum { MAX_OPERANDS = 2048, MAX_KEY = 16384 };

static word key_room(object *const *operands, word count) {
    word n = 1 + 3 * count;
    for (word i = 0; i < count; i++)
        if (type_of(operands[i]) == NDARRAY) n += 2 * as_array(operands[i])->rank;
    return n;
}

/* The length of the key, or 0 if an int is too large for it. */
static word describe(object *const *operands, word count, word arguments, word *key) {
    word n = 0;
    key[n++] = arguments;
    for (word i = 0; i < count; i++) {
        object *type = type_of(operands[i]);
        struct array *a = as_array(operands[i]);
        key[n++] = (word)(type == NDARRAY ? a->dtype : type);
        if (type == NDARRAY) {
            key[n++] = a->flags & (ALIGNED | WRITEABLE);
            key[n++] = a->rank;
            for (int d = 0; d < a->rank; d++) key[n++] = a->shape[d], key[n++] = a->strides[d];
        } else if (type == &PyLong_Type) {
            int overflow;
            key[n++] = PyLong_AsLongLongAndOverflow(operands[i], &overflow);
            if (overflow) return 0;
        }
    }
    return n;
}

struct span { word low, high, is_written; };
void qsort(void *, bytes, bytes, int (*)(const void *, const void *));

static int by_start(const void *a, const void *b) {
    word x = ((const struct span *)a)->low, y = ((const struct span *)b)->low;
    return (x > y) - (x < y);
}

static int writes_overlap(const struct operand *o, word count, const word *words) {
    struct span spans[count + 1];
    word n = 0, writes = 0, end = 0, written_end = 0;
    for (word i = 0; i < count; i++)
        if (o[i].kind == READ || o[i].kind == WRITTEN) {
            spans[n++] = (struct span){words[o[i].at] + o[i].low, words[o[i].at] + o[i].high, o[i].kind == WRITTEN};
            writes += o[i].kind == WRITTEN;
        }
    if (!writes) return 0;
    qsort(spans, n, sizeof *spans, by_start);
    for (word i = 0; i < n; i++) {
        if (spans[i].low < (spans[i].is_written ? end : written_end)) return 1;
        if (spans[i].high > end) end = spans[i].high;
        if (spans[i].is_written && spans[i].high > written_end) written_end = spans[i].high;
    }
    return 0;
}

/* The call's result, or 0 if it cannot be made. A kernel that fails gives its code as bytes: it
   may have written to an argument by then, and must not run again. */
static object *follow(const struct plan *plan, object *const *operands, word count, int64_t threads) {
    const word *fixed = (const word *)(plan + 1);
    const struct operand *o = (const struct operand *)(fixed + plan->words);
    const struct result *r = (const struct result *)(o + count);
    word words[plan->words + 1];
    union { float f32; double f64, any[2]; } scalars[count + 1];
    __builtin_memcpy(words, fixed, plan->words * sizeof *words);
    for (word i = 0; i < count; i++) {
        if (o[i].kind == FIXED || o[i].kind == ALIAS) continue;
        words[o[i].at] = o[i].kind <= WRITTEN ? (word)as_array(operands[i])->data : (word)&scalars[i];
        if (o[i].kind == FLOAT32) scalars[i].f32 = (float)PyFloat_AsDouble(operands[i]);
        if (o[i].kind == FLOAT64) scalars[i].f64 = PyFloat_AsDouble(operands[i]);
        if (o[i].kind == NUMPY_SCALAR) SCALAR_VALUE(operands[i], &scalars[i]);
    }
    for (word i = 0; i < count; i++)
        if (o[i].kind == ALIAS && (word)as_array(operands[i])->data != words[o[i].at] + o[i].low) return 0;
    if (writes_overlap(o, count, words)) return 0;

    object *results[plan->results + 1], *tuple = 0;
    int ok = !plan->several || (tuple = PyTuple_New(plan->results));
    word made = 0;
    for (; ok && made < plan->results; made++, r++) {
        if (r->given) Py_IncRef(results[made] = operands[r->given - 1]);
        else results[made] = new_result(r->dtype, r->itemsize, r->rank, r->shape);
        if ((ok = results[made] != 0)) words[r->at] = (word)as_array(results[made])->data;
    }
    int32_t code = 0;
    if (ok) {
        void *thread = plan->is_light ? 0 : PyEval_SaveThread();
        ok = !(code = plan->entry(words, cinnlite_parallel_for, threads, is_interrupted));
        if (thread) PyEval_RestoreThread(thread);
    }
    for (word n = 0; ok && n < made; n++)
        if (!r[n - made].given) ok = (results[n] = SCALAR_IF_0D(results[n])) != 0;
    for (word n = 0; n < made; n++) {
        if (!ok) Py_DecRef(results[n]);
        else if (tuple) PyTuple_SetItem(tuple, n, results[n]);
    }
    if (ok) return tuple ? tuple : made ? results[0] : Py_BuildValue("");
    Py_DecRef(tuple);
    PyErr_Clear();
    return code ? PyBytes_FromStringAndSize((char *)&code, sizeof code) : 0;
}

/* The result. Failing that it gives bytes, which are the key to store a plan under, the kernel's code
   of failure, or empty if no plan would help. `threads` is an int, or a function that gives one. */
static object *replayed(object *plans, object *const *operands, word count, word arguments, object *threads) {
    word room = count > MAX_OPERANDS || NUMPY_VERSION() != NUMPY_ABI ? 0 : key_room(operands, count);
    if (!room || room > MAX_KEY) return PyBytes_FromStringAndSize("", 0);
    word key[room], length = describe(operands, count, arguments, key);
    object *name = PyBytes_FromStringAndSize((char *)key, length * sizeof *key), *asked = 0;
    object *held = name && length ? PyDict_GetItem(plans, name) : 0, *result = 0;
    if (!held) return name;
    Py_DecRef(name);
    Py_IncRef(held); /* another thread may drop the plan while the kernel runs */
    const struct plan *plan = (const struct plan *)PyBytes_AsString(PyTuple_GetItem(held, 0));
    if (!plan->is_light && type_of(threads) != &PyLong_Type)
        threads = asked = PyObject_CallFunctionObjArgs(threads, (object *)0);
    int overflow;
    if (threads) result = follow(plan, operands, count, plan->is_light ? 1 : PyLong_AsLongLongAndOverflow(threads, &overflow));
    if (asked) Py_DecRef(asked);
    Py_DecRef(held);
    return result || !threads ? result : PyBytes_FromStringAndSize("", 0);
}

/* replay(arguments, out, threads) */
static object *replay(object *plans, object *const *call, word unused) {
    (void)unused;
    object *out = call[1];
    int several = type_of(out) == &PyTuple_Type;
    word arguments = PyTuple_Size(call[0]);
    word count = arguments + (several ? PyTuple_Size(out) : out != &_Py_NoneStruct);
    if (count > MAX_OPERANDS || (several && count == arguments)) return PyBytes_FromStringAndSize("", 0);
    object *operands[count + 1];
    for (word i = 0; i < count; i++)
        operands[i] = i < arguments ? PyTuple_GetItem(call[0], i)
                      : several ? PyTuple_GetItem(out, i - arguments) : out;
    return replayed(plans, operands, count, arguments, call[2]);
}

/* A whole call with no Python in it. `own` has the plans, `threads`, and what to call with the
   arguments, None and the bytes where `replayed` gives those. */
static object *direct(object *own, object *const *arguments, word count) {
    object *key = replayed(PyTuple_GetItem(own, 0), arguments, count, count, PyTuple_GetItem(own, 1));
    if (!key || type_of(key) != &PyBytes_Type) return key;
    object *given = PyTuple_New(count), *result = 0;
    for (word i = 0; given && i < count; i++) Py_IncRef(arguments[i]), PyTuple_SetItem(given, i, arguments[i]);
    if (given) result = PyObject_CallFunctionObjArgs(PyTuple_GetItem(own, 2), given, &_Py_NoneStruct, key, (object *)0);
    Py_DecRef(given), Py_DecRef(key);
    return result;
}

/* bind(own) gives `direct` as a function of the arguments. */
static object *bind_direct(object *unused, object *const *call, word count) {
    static struct method method = {"direct", direct, METH_FASTCALL, 0};
    return (void)unused, (void)count, PyCMethod_New(&method, call[0], 0, 0);
}

/* is_like(array, words) tells whether those are its dtype and its rank, and each extent and stride. */
static object *is_like(object *unused, object *const *call, word count) {
    (void)unused, (void)count;
    const word *like = (const word *)PyBytes_AsString(call[1]);
    struct array *a = as_array(call[0]);
    int same = type_of(call[0]) == NDARRAY && NUMPY_VERSION() == NUMPY_ABI && (word)a->dtype == like[0] && a->rank == like[1];
    for (int d = 0; same && d < a->rank; d++) same = a->shape[d] == like[2 + 2 * d] && a->strides[d] == like[3 + 2 * d];
    return PyBool_FromLong(same);
}

/* `replay` over the dict `plans` and the others as Python's functions, and the dict `raised`. The
   caller holds the GIL. */
object *cinnlite_replayer(object *plans, object *numpy_capsule, word head_bytes) {
    static struct method m[] = {{"replay", replay, METH_FASTCALL, 0}, {"empty", empty, METH_FASTCALL, 0},
                                {"bind", bind_direct, METH_FASTCALL, 0}, {"is_like", is_like, METH_FASTCALL, 0}};
    head = head_bytes;
    numpy = PyCapsule_GetPointer(numpy_capsule, 0);
    if (!numpy || !watch_signals()) return 0;
    return Py_BuildValue("NNNNO", PyCMethod_New(m, plans, 0, 0), PyCMethod_New(m + 1, 0, 0, 0),
                         PyCMethod_New(m + 2, 0, 0, 0), PyCMethod_New(m + 3, 0, 0, 0), raised);
}
