/* What is used of CPython's stable ABI and of NumPy 2's ABI, so that no header is needed. */
typedef struct object object;
typedef intptr_t word;

struct method { const char *name; object *(*function)(object *, object *const *, word); int flags; const char *doc; };
enum { METH_FASTCALL = 0x80 };
object *PyCMethod_New(struct method *, object *, object *, object *);
object *PyBytes_FromStringAndSize(const char *, word), *PyDict_GetItem(object *, object *);
object *PyCapsule_New(void *, const char *, void *), *Py_BuildValue(const char *, ...);
object *PyTuple_New(word), *PyTuple_GetItem(object *, word);
int PyTuple_SetItem(object *, word, object *);
word PyTuple_Size(object *);
char *PyBytes_AsString(object *);
long long PyLong_AsLongLongAndOverflow(object *, int *);
double PyFloat_AsDouble(object *);
void *PyCapsule_GetPointer(object *, const char *), *PyEval_SaveThread(void), PyEval_RestoreThread(void *);
void Py_IncRef(object *), Py_DecRef(object *), PyErr_Clear(void);
void PyErr_Fetch(object **, object **, object **), PyErr_Restore(object *, object *, object *);
void PyErr_NormalizeException(object **, object **, object **), PyGILState_Release(int);
int PyGILState_Ensure(void), PyErr_CheckSignals(void), Py_AddPendingCall(int (*)(void *), void *);
int PyException_SetTraceback(object *, object *), PyDict_SetItem(object *, object *, object *);
object *PyDict_New(void), *PyObject_CallFunction(object *, const char *, ...);
unsigned long PyThread_get_thread_ident(void);
object *PyObject_CallFunctionObjArgs(object *, ...), *PyBool_FromLong(long);
extern object PyBytes_Type, PyLong_Type, PyTuple_Type, _Py_NoneStruct;

struct array { char *data; int rank; word *shape, *strides; object *base, *dtype; int flags; };
typedef __SIZE_TYPE__ bytes;
struct handler {
    char name[127];
    uint8_t version;
    void *context, *(*malloc)(void *, bytes), *(*calloc)(void *, bytes, bytes), *(*realloc)(void *, void *, bytes);
    void (*free)(void *, void *, bytes);
};
enum { NUMPY_ABI = 0x02000000, MAX_RANK = 64, ALIGNED = 0x100, WRITEABLE = 0x400 };
static void **numpy;
#define NUMPY_VERSION ((unsigned (*)(void))numpy[0])
#define NDARRAY ((object *)numpy[2])
#define SCALAR_VALUE ((void (*)(object *, void *))numpy[62])
#define SCALAR_IF_0D ((object *(*)(object *))numpy[76])
#define NEW_ARRAY ((object *(*)(object *, object *, int, const word *, word *, void *, int, object *))numpy[94])
#define SET_HANDLER ((object *(*)(object *))numpy[304])

static word head; /* the bytes that every object starts with. The last word of them is its type. */
static struct array *as_array(object *o) { return (struct array *)((char *)o + head); }
static object *type_of(object *o) { return ((object **)as_array(o))[-1]; }
