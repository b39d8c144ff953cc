/* The native routines. Each takes its sizes, then the addresses of its inputs and outputs. A kernel
   has only the paragraphs that it needs. Each starts with its name. */

/* positions: where a mask of zeros and ones is set, given the count of its ones. */
enum { CINNLITE_PARTS = 64 };
struct cinnlite_mask { const uint8_t *mask; int64_t *out, length, part, before[CINNLITE_PARTS + 1]; };
static uint64_t cinnlite_eight(const uint8_t *p) { uint64_t w; __builtin_memcpy(&w, p, 8); return w; }
static void cinnlite_find(const void *args, int64_t begin, int64_t end, int64_t worker) {
    const struct cinnlite_mask *m = args;
    const uint8_t *mask = m->mask;
    int64_t *out = m->out + m->before[begin], *last = m->out + m->before[end], i = begin * m->part;
    (void)worker;
    if ((last - out) * 16 < (end - begin) * m->part) /* so few that a branch is seldom wrong */
        for (; out < last && i + 8 <= m->length; i += 8)
            for (uint64_t w = cinnlite_eight(mask + i); w; w &= w - 1) *out++ = i + __builtin_ctzll(w) / 8;
    for (; last - out >= 4; i += 4) {
        *out = i, out += mask[i], *out = i + 1, out += mask[i + 1];
        *out = i + 2, out += mask[i + 2], *out = i + 3, out += mask[i + 3];
    }
    for (; out < last; i++) *out = i, out += mask[i];
}
static int cinnlite_positions(int64_t n, const uint8_t *mask, int64_t *out, cinnlite_pool *pool, int64_t threads) {
    struct cinnlite_mask m = {mask, out, n, (n / CINNLITE_PARTS / 256 + 1) * 256, {0}};
    int64_t parts = 0;
    for (int64_t i = 0, count = 0; i < n; m.before[++parts] = count) {
        int64_t end = n - i < m.part ? n : i + m.part;
        for (; i + 128 <= end; i += 128) { /* eight counts at a time, a byte each */
            uint64_t bytes = 0;
            for (int j = 0; j < 128; j += 8) bytes += cinnlite_eight(mask + i + j);
            count += bytes * 0x0101010101010101u >> 56;
        }
        for (; i < end; i++) count += mask[i];
    }
    pool(cinnlite_find, &m, parts, m.part, threads);
    return 0;
}

/* eliminate: Gaussian elimination with partial pivoting, of a[n][n] and with it b[n][m].
   It gives the sign of the permutation, or 0 if a pivot is zero. */
INLINE int cinnlite_eliminate(int64_t n, int64_t m, double *restrict a, double *restrict b) {
    int sign = 1;
    for (int64_t k = 0; k < n; k++) {
        int64_t p = k;
        for (int64_t i = k + 1; i < n; i++) p = __builtin_fabs(a[i * n + k]) > __builtin_fabs(a[p * n + k]) ? i : p;
        if (a[p * n + k] == 0) return 0;
        sign = p == k ? sign : -sign;
        for (int64_t j = k; j < n; j++) { double t = a[k * n + j]; a[k * n + j] = a[p * n + j], a[p * n + j] = t; }
        for (int64_t j = 0; j < m; j++) { double t = b[k * m + j]; b[k * m + j] = b[p * m + j], b[p * m + j] = t; }
        for (int64_t i = k + 1; i < n; i++) {
            double factor = a[i * n + k] / a[k * n + k];
            for (int64_t j = k + 1; j < n; j++) a[i * n + j] -= factor * a[k * n + j];
            for (int64_t j = 0; j < m; j++) b[i * m + j] -= factor * b[k * m + j];
        }
    }
    return sign;
}

/* solve: x from a[n][n] and b[n][m], by way of eliminate. It fails if a is singular. */
INLINE int cinnlite_solve(int64_t n, int64_t m, const double *a, const double *b, double *restrict x, double *restrict lu) {
    for (int64_t i = 0; i < n * n; i++) lu[i] = a[i];
    for (int64_t i = 0; i < n * m; i++) x[i] = b[i];
    if (!cinnlite_eliminate(n, m, lu, x)) return 1;
    for (int64_t k = n - 1; k >= 0; k--) {
        for (int64_t j = 0; j < m; j++) x[k * m + j] /= lu[k * n + k];
        for (int64_t i = 0; i < k; i++)
            for (int64_t j = 0; j < m; j++) x[i * m + j] -= lu[i * n + k] * x[k * m + j];
    }
    return 0;
}

/* pivots: n numbers whose product is the determinant of a[n][n], by way of eliminate. */
INLINE int cinnlite_pivots(int64_t n, const double *a, double *restrict pivots, double *restrict lu) {
    for (int64_t i = 0; i < n * n; i++) lu[i] = a[i];
    int sign = cinnlite_eliminate(n, 0, lu, pivots);
    for (int64_t k = 0; k < n; k++) pivots[k] = !sign ? 0 : lu[k * n + k] * (k ? 1 : sign);
    return 0;
}

/* cholesky: l[n][n] from the lower triangle of a. It fails unless that is positive definite. */
INLINE int cinnlite_cholesky(int64_t n, const double *a, double *restrict l) {
    for (int64_t j = 0; j < n; j++) {
        for (int64_t i = 0; i < j; i++) l[i * n + j] = 0;
        for (int64_t i = j; i < n; i++) {
            double rest = a[i * n + j];
            for (int64_t k = 0; k < j; k++) rest -= l[i * n + k] * l[j * n + k];
            if (i == j && rest <= 0) return 1;
            l[i * n + j] = i == j ? __builtin_sqrt(rest) : rest / l[j * n + j];
        }
    }
    return 0;
}

/* generator: what a kernel has for one of NumPy's random generators. */
struct cinnlite_generator { void *bits; int64_t has_spare; double spare; };
#define GENERATOR(handle) ((struct cinnlite_generator *)(intptr_t)*(handle))

/* polar: a normal from the generator of a RandomState. Marsaglia's method makes two at a time. */
double random_standard_uniform(void *bits);
INLINE int cinnlite_polar(const int64_t *handle, double *out) {
    struct cinnlite_generator *g = GENERATOR(handle);
    if (!(g->has_spare = !g->has_spare)) return *out = g->spare, g->spare = 0, 0;
    double x, y, square;
    do {
        x = 2 * random_standard_uniform(g->bits) - 1;
        y = 2 * random_standard_uniform(g->bits) - 1;
        square = x * x + y * y;
    } while (square >= 1 || square == 0);
    double scale = __builtin_sqrt(-2 * __builtin_log(square) / square);
    return g->spare = scale * x, *out = scale * y, 0;
}

/* tick: two calls add the nanoseconds between them to a timer. */
static int cinnlite_tick(int64_t *timer) {
    struct nanoseconds { long whole, part; } t;
    int clock_gettime(int clock, struct nanoseconds *time);
    clock_gettime(MONOTONIC, &t);
    *timer = (int64_t)t.whole * 1000000000 + t.part - *timer;
    return 0;
}
