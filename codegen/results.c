/* The memory of large results, which is used again once its array is gone: the system zeroes fresh
   pages as they are first touched, and that takes longer than most kernels do.

   To NumPy this is a memory handler, so a result owns its data as any array does. */
enum { LARGE = 1 << 16, PAGE = 1 << 12, MAX_HELD = 1 << 28, MAX_BLOCKS = 64 };

struct block { void *start; bytes room; }; /* lies just before the data */
static struct block *block_of(void *data) { return (struct block *)data - 1; }

/* The data that no array uses, the oldest first. A thread that finds it busy does without. */
static struct { atomic_int busy; int count; bytes room; void *data[MAX_BLOCKS]; } spare;

static void *take_spare(int n) {
    void *data = spare.data[n];
    spare.room -= block_of(data)->room;
    __builtin_memmove(&spare.data[n], &spare.data[n + 1], (--spare.count - n) * sizeof data);
    return data;
}

/* The latest spare block that wastes little is the likeliest to be in the cache. */
static void *block_malloc(void *context, bytes size) {
    (void)context;
    char *data = 0;
    if (!atomic_exchange(&spare.busy, 1)) {
        for (int n = spare.count; n-- && !data;) {
            bytes room = block_of(spare.data[n])->room;
            if (size <= room && room - size <= size / 4) data = take_spare(n);
        }
        spare.busy = 0;
    }
    if (data) return data;
    char *start = cinnlite_allocate(size + sizeof(struct block) + PAGE);
    if (!start) return 0;
    data = start + sizeof(struct block);
    data += -(uintptr_t)data % PAGE;
    *block_of(data) = (struct block){start, size};
    return data;
}

static void block_free(void *context, void *data, bytes size) {
    (void)context, (void)size;
    if (!data) return;
    bytes room = block_of(data)->room;
    if (room > MAX_HELD || atomic_exchange(&spare.busy, 1)) {
        __builtin_free(block_of(data)->start);
        return;
    }
    while (spare.count == MAX_BLOCKS || spare.room + room > MAX_HELD) __builtin_free(block_of(take_spare(0))->start);
    spare.data[spare.count++] = data;
    spare.room += room;
    spare.busy = 0;
}

/* A kernel's scratch memory is such a block too, past the size that the C library would keep. */
enum { LARGE_SCRATCH = 1 << 24 };
void *cinnlite_borrow(uint64_t size) { return size < LARGE_SCRATCH ? cinnlite_allocate(size) : block_malloc(0, size); }
void cinnlite_return(void *data, uint64_t size) { size < LARGE_SCRATCH ? __builtin_free(data) : block_free(0, data, size); }

static void *block_calloc(void *context, bytes count, bytes size) {
    void *data = block_malloc(context, count * size);
    return data ? __builtin_memset(data, 0, count * size) : 0;
}

static void *block_realloc(void *context, void *old, bytes size) {
    void *data = block_malloc(context, size);
    if (!data || !old) return data;
    __builtin_memcpy(data, old, size < block_of(old)->room ? size : block_of(old)->room);
    block_free(context, old, 0);
    return data;
}

/* A new array, or 0 with an exception set. */
static object *new_result(object *dtype, word itemsize, word rank, const word *shape) {
    static struct handler blocks = {"cinnlite", 1, 0, block_malloc, block_calloc, block_realloc, block_free};
    static object *handler;
    double size = itemsize;
    for (word d = 0; d < rank; d++) size *= shape[d];
    if (!handler && !(handler = PyCapsule_New(&blocks, "mem_handler", 0))) return 0;
    object *usual = 0, *error[3];
    if (size >= LARGE && NUMPY_VERSION() == NUMPY_ABI && !(usual = SET_HANDLER(handler))) return 0;
    Py_IncRef(dtype);
    object *array = NEW_ARRAY(NDARRAY, dtype, rank, shape, 0, 0, 0, 0);
    if (usual) {
        PyErr_Fetch(&error[0], &error[1], &error[2]);
        Py_DecRef(SET_HANDLER(usual));
        Py_DecRef(usual);
        PyErr_Restore(error[0], error[1], error[2]);
    }
    return array;
}

/* empty(dtype, itemsize, *shape) */
static object *empty(object *unused, object *const *call, word count) {
    (void)unused;
    word numbers[1 + MAX_RANK];
    int overflow;
    for (word n = 1; n < count; n++) numbers[n - 1] = PyLong_AsLongLongAndOverflow(call[n], &overflow);
    return new_result(call[0], numbers[0], count - 2, numbers + 1);
}
