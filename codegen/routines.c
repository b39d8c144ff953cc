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

/* untie: the order of a row, from words that are sorted. Each has the top of a key, and under that
   its position in `*bits` bits. Those that tie are sorted again by the rest of their keys. */
static int cinnlite_untie(int64_t n, const uint64_t *words, const uint64_t *keys, const uint64_t *bits,
        uint64_t *restrict order, uint8_t *has_ties) {
    uint64_t b = *bits, mask = ((uint64_t)1 << b) - 1;
    *has_ties = 0;
    for (int64_t start = 0, m; start < n; start += m) {
        uint64_t *run = order + start, is_sorted = 1;
        for (m = 1; start + m < n && (words[start + m] ^ words[start]) <= mask;) m++;
        if (*run = words[start] & mask, m == 1) continue;
        for (int64_t i = 0; i < m; i++) {
            run[i] = keys[words[start + i] & mask] << b | (words[start + i] & mask);
            is_sorted &= !i || run[i - 1] < run[i];
        }
        for (int64_t gap = m; !is_sorted; is_sorted = gap == 1) { /* Shell's sort */
            gap = gap < 5 ? 1 : gap * 5 / 11;
            for (int64_t i = gap, j; i < m; i++) {
                uint64_t word = run[i];
                for (j = i; j >= gap && run[j - gap] > word; j -= gap) run[j] = run[j - gap];
                run[j] = word;
            }
        }
        for (int64_t i = 0; i < m; i++) *has_ties |= i + 1 < m && (run[i] ^ run[i + 1]) <= mask, run[i] &= mask;
    }
    return 0;
}

/* eliminate: Gaussian elimination with partial pivoting, of a[n][n] and with it b[n][m]. It gives the
   sign of the permutation, or 0 if a pivot is zero. To one that is wary, so is one that may be all rounding. */
#define UNROLLED _Pragma("GCC unroll 4")
INLINE int cinnlite_eliminate(int64_t n, int64_t m, int64_t is_wary, double *restrict a, double *restrict b) {
    int sign = 1;
    UNROLLED for (int64_t k = 0; k < n; k++) {
        int64_t p = k;
        double above = 0;
        UNROLLED for (int64_t i = 0; i < k; i++) above += is_wary ? __builtin_fabs(a[i * n + k]) : 0;
        UNROLLED for (int64_t i = k + 1; i < n; i++) p = __builtin_fabs(a[i * n + k]) > __builtin_fabs(a[p * n + k]) ? i : p;
        if (__builtin_fabs(a[p * n + k]) <= 1e-13 * above) return 0;
        sign = p == k ? sign : -sign;
        UNROLLED for (int64_t j = k; j < n; j++) { double t = a[k * n + j]; a[k * n + j] = a[p * n + j], a[p * n + j] = t; }
        UNROLLED for (int64_t j = 0; j < m; j++) { double t = b[k * m + j]; b[k * m + j] = b[p * m + j], b[p * m + j] = t; }
        UNROLLED for (int64_t i = k + 1; i < n; i++) {
            double factor = a[i * n + k] / a[k * n + k];
            UNROLLED for (int64_t j = k + 1; j < n; j++) a[i * n + j] -= factor * a[k * n + j];
            UNROLLED for (int64_t j = 0; j < m; j++) b[i * m + j] -= factor * b[k * m + j];
        }
    }
    return sign;
}

/* solve: x from a[n][n] and b[n][m]. It fails if a is singular. */
INLINE int cinnlite_solve(int64_t n, int64_t m, int64_t is_wary, const double *a, const double *b,
        double *restrict x, double *restrict lu) {
    for (int64_t i = 0; i < n * n; i++) lu[i] = a[i];
    for (int64_t i = 0; i < n * m; i++) x[i] = b[i];
    if (!cinnlite_eliminate(n, m, is_wary, lu, x)) return 1;
    UNROLLED for (int64_t k = n - 1; k >= 0; k--) {
        UNROLLED for (int64_t j = 0; j < m; j++) x[k * m + j] /= lu[k * n + k];
        UNROLLED for (int64_t i = 0; i < k; i++)
            UNROLLED for (int64_t j = 0; j < m; j++) x[i * m + j] -= lu[i * n + k] * x[k * m + j];
    }
    return 0;
}

/* product: the determinant of a[n][n], but for a power of two that keeps it in range. */
INLINE double cinnlite_product(int64_t n, int64_t is_wary, const double *a, double *restrict lu, int *power) {
    for (int64_t i = 0; i < n * n; i++) lu[i] = a[i];
    double product = cinnlite_eliminate(n, 0, is_wary, lu, 0);
    for (int k = 0, e, f; k < n && product != 0; k++) {
        double next = product * lu[k * n + k];
        if (__builtin_fabs(next) > 1e-300 && __builtin_fabs(next) < 1e300) product = next;
        else product = __builtin_frexp(product, &e) * __builtin_frexp(lu[k * n + k], &f), *power += e + f;
    }
    return product;
}

/* det: the determinant of a[n][n]. One that is wary fails where that may be zero. */
INLINE int cinnlite_det(int64_t n, int64_t is_wary, const double *a, double *det, double *lu) {
    int power = 0;
    double product = cinnlite_product(n, is_wary, a, lu, &power);
    return *det = power ? __builtin_ldexp(product, power) : product, is_wary && !(__builtin_fabs(product) > 0);
}

/* slogdet: the sign of the determinant of a[n][n], and the logarithm of its size. */
INLINE int cinnlite_slogdet(int64_t n, int64_t is_wary, const double *a, double *sign, double *logarithm, double *lu) {
    int power = 0;
    double product = cinnlite_product(n, is_wary, a, lu, &power);
    *sign = product < 0 ? -1 : product != 0;
    return *logarithm = __builtin_log(__builtin_fabs(product)) + power * __builtin_log(2), is_wary && !(__builtin_fabs(product) > 0);
}

/* cholesky: l[n][n] from the lower triangle of a. It fails unless that is positive definite. */
INLINE int cinnlite_cholesky(int64_t n, int64_t is_wary, const double *a, double *restrict l) {
    for (int64_t j = 0; j < n; j++) {
        for (int64_t i = 0; i < j; i++) l[i * n + j] = 0;
        for (int64_t i = j; i < n; i++) {
            double rest = a[i * n + j];
            for (int64_t k = 0; k < j; k++) rest -= l[i * n + k] * l[j * n + k];
            if (i == j && (is_wary ? !(rest > 1e-13 * a[j * n + j]) : rest <= 0)) return 1;
            l[i * n + j] = i == j ? __builtin_sqrt(rest) : rest / l[j * n + j];
        }
    }
    return 0;
}

/* butterflies: Fourier transforms of four lines at a time, one in each lane. They are in place, by
   decimation in frequency. `roots` has each power of the first root of unity, `step` apart. */
typedef double cinnlite_lanes __attribute__((vector_size(32)));
struct cinnlite_point { cinnlite_lanes re, im; };
#define POINT(...) ((struct cinnlite_point){__VA_ARGS__})
#define PLUS(a, b) POINT((a).re + (b).re, (a).im + (b).im)
#define MINUS(a, b) POINT((a).re - (b).re, (a).im - (b).im)
#define PLUS_I(a, b) POINT((a).re - (b).im, (a).im + (b).re)
#define MINUS_I(a, b) POINT((a).re + (b).im, (a).im - (b).re)
#define TIMES(a, w) POINT((a).re * (w)[0] - (a).im * (w)[1], (a).re * (w)[1] + (a).im * (w)[0])
#define PUT(q, term) (t = term, z[(q) * m] = twist ? TIMES(t, roots + (q) * twist) : t)
INLINE void cinnlite_butterfly(int p, struct cinnlite_point *z, int64_t m, const double *roots, int64_t step, int64_t twist) {
    struct cinnlite_point first = z[0], sums[64], gaps[64], t;
    if (p == 2) z[0] = PLUS(first, z[m]), PUT(1, MINUS(first, z[m]));
    if (p == 4) {
        sums[0] = PLUS(first, z[2 * m]), sums[1] = PLUS(z[m], z[3 * m]);
        gaps[0] = MINUS(first, z[2 * m]), gaps[1] = MINUS(z[m], z[3 * m]);
        z[0] = PLUS(sums[0], sums[1]), PUT(1, MINUS_I(gaps[0], gaps[1]));
        PUT(2, MINUS(sums[0], sums[1])), PUT(3, PLUS_I(gaps[0], gaps[1]));
    }
    if (p % 2 == 0) return;
    _Pragma("GCC unroll 2") for (int q = 1; q <= p / 2; q++) { /* a point and its mirror image share a root */
        sums[q] = PLUS(z[q * m], z[(p - q) * m]), gaps[q] = MINUS(z[q * m], z[(p - q) * m]);
        z[0] = PLUS(z[0], sums[q]);
    }
    _Pragma("GCC unroll 2") for (int k = 1; k <= p / 2; k++) {
        struct cinnlite_point even = first, odd = {{0}, {0}};
        _Pragma("GCC unroll 2") for (int q = 1, power = k; q <= p / 2; q++, power += power + k < p ? k : k - p) {
            const double *w = roots + power * m * step;
            even.re += sums[q].re * w[0], even.im += sums[q].im * w[0];
            odd.re += gaps[q].re * w[1], odd.im += gaps[q].im * w[1];
        }
        PUT(k, PLUS_I(even, odd)), PUT(p - k, MINUS_I(even, odd));
    }
}
#define PASS(p) for (struct cinnlite_point *block = z; block < z + n; block += p * m) \
    for (int64_t j = 0; j < m; j++) cinnlite_butterfly(p, block + j, m, roots, step, j * step)
static void cinnlite_butterflies(struct cinnlite_point *z, int64_t n, const int *radices, const double *roots, int64_t step) {
    for (int64_t m = n, p; (p = *radices++); step *= p) {
        m /= p;
        if (p == 2) PASS(2);
        else if (p == 3) PASS(3);
        else if (p == 4) PASS(4);
        else if (p == 5) PASS(5);
        else PASS(p);
    }
}

/* fft: `lines` transforms of length n up to 4,096, with no factor above 127. The points of a line are
   `from` elements apart in x and `to` in y. In the time domain they may be real, if n is even.
   It fails if it finds no memory or, if it is wary, a point that is not finite.
   A transform may be the second step of one that is `parts` times as long. Point j of line k is then
   twiddled by root j (k % period) of that, the first few of which follow the n roots of its own. */
struct cinnlite_fft {
    int64_t n, lines, from, to, parts, period, is_real, is_inverse, is_wary;
    const double *x, *roots, *scale;
    double *y;
    int *fails, radices[13];
    int16_t places[4097]; /* where the butterflies leave each term */
};
#define LANES(at) ((cinnlite_lanes){f->x[in[0] + (at)], f->x[in[1] + (at)], f->x[in[2] + (at)], f->x[in[3] + (at)]})
INLINE void cinnlite_twiddle(const struct cinnlite_fft *f, const int64_t *turns, uint32_t j, cinnlite_lanes *w) {
    for (int l = 0; l < 4; l++) {
        uint32_t power = (uint32_t)turns[l] * j, parts = f->parts;
        const double *a = f->roots + 2 * (power / parts), *b = f->roots + 2 * (f->n + power % parts);
        w[0][l] = a[0] * b[0] - a[1] * b[1], w[1][l] = (a[0] * b[1] + a[1] * b[0]) * (f->is_inverse ? -1 : 1);
    }
}
static void cinnlite_lines(const void *args, int64_t begin, int64_t end, int64_t worker) {
    const struct cinnlite_fft *f = args;
    int64_t h = f->n >> f->is_real, is_half_in = f->is_real && f->is_inverse, is_half_out = f->is_real && !f->is_inverse;
    int64_t from = 2 * f->from, to = 2 * f->to, imaginary = is_half_out ? f->from : 1, in[4], out[4], turns[4];
    char *memory = __builtin_malloc(64 * (h + 2));
    struct cinnlite_point *z = (void *)(memory + -(uintptr_t)memory % 64), a, b, t;
    cinnlite_lanes fine[16][2], coarse[2];
    int fails = ((void)worker, !memory);
    for (int64_t block = begin; block < end && !fails; block++) {
        for (int l = 0; l < 4; l++) {
            int64_t line = 4 * block + l < f->lines ? 4 * block + l : f->lines - 1;
            turns[l] = line % f->period;
            in[l] = line / f->from * (h + is_half_in) * from + line % f->from * (2 - is_half_out);
            out[l] = line / f->to * (h + is_half_out) * to + line % f->to * (2 - is_half_in);
        }
        for (int64_t j = 0; j < h + is_half_in; j++) {
            if (from > 2) __builtin_prefetch(f->x + in[3] + (j + 16) * from + imaginary);
            z[j] = POINT(LANES(j * from), LANES(j * from + imaginary));
        }
        for (int64_t j = 0; f->parts > 1 && j < h + is_half_in; j++) {
            if (j < 16) cinnlite_twiddle(f, turns, j, fine[j]);
            if (j % 16 == 0) cinnlite_twiddle(f, turns, j, coarse);
            t = TIMES(z[j], fine[j % 16]), z[j] = TIMES(t, coarse);
        }
        if (is_half_in) z[0].im = z[h].im = (cinnlite_lanes){0};
        for (int64_t k = 0; is_half_in && 2 * k <= h; k++) { /* to the terms of the even points plus i times the odd */
            b = POINT(z[h - k].re, -z[h - k].im), a = PLUS(z[k], b), t = MINUS(z[k], b), b = TIMES(t, f->roots + 2 * (h - k));
            z[h - k] = POINT(a.re - b.im, -a.im - b.re), z[k] = MINUS_I(a, b);
        }
        cinnlite_butterflies(z, h, f->radices, f->roots, 2 << f->is_real);
        for (int l = 0; l < 4; l++) fails |= f->is_wary && !__builtin_isfinite(z[0].re[l] + z[0].im[l]);
        double *y = f->y, scale = is_half_out ? *f->scale / 2 : *f->scale;
        for (int64_t k = 0, second = is_half_in ? f->to : 1; k < h + is_half_out; k++) {
            a = z[f->places[f->is_inverse ? h - k : k]];
            if (is_half_out) { /* and the other way */
                b = z[f->places[h - k]], b.im = -b.im, t = MINUS(a, b), a = PLUS(a, b);
                b = TIMES(t, f->roots + 2 * k), a = MINUS_I(a, b);
            }
            if (to > 2) __builtin_prefetch(y + out[3] + (k + 16) * to + second, 1);
            a.re *= scale, a.im *= scale;
            _Pragma("GCC unroll 4") for (int l = 0; l < 4; l++) y[out[l] + k * to] = a.re[l], y[out[l] + k * to + second] = a.im[l];
        }
    }
    __builtin_free(memory);
    if (fails) __atomic_store_n(f->fails, 1, __ATOMIC_RELAXED);
}
static int cinnlite_fft(int64_t n, int64_t lines, int64_t from, int64_t to, int64_t parts, int64_t period,
        int64_t is_real, int64_t is_inverse, int64_t is_wary, const double *x, const double *roots,
        const double *scale, double *y, cinnlite_pool *pool, int64_t threads) {
    int fails = 0, count = 0, span = n >> is_real;
    struct cinnlite_fft f = {n, lines, from, to, parts, period, is_real, is_inverse, is_wary, x, roots, scale, y, &fails, {0}, {0}};
    for (int done = 1, p = 3; span > 1; done *= p) { /* odd factors first, which keeps the middle term of real points real */
        if (span & (span - 1)) while (span % p) p += 2;
        else p = __builtin_ctz(span) % 2 ? 2 : 4;
        span /= f.radices[count++] = p;
        for (int k = done; k < done * p; k++) f.places[k] = f.places[k - done] + span;
    }
    pool(cinnlite_lines, &f, (lines + 3) / 4, 200 * n, threads);
    return fails;
}

/* ufunc: one of the compiled loops of NumPy or SciPy. It is in `cinnlite_loops`, with its data. */
struct cinnlite_ufunc { const intptr_t *loop; int count; const void *operands[8]; intptr_t steps[8]; };
static void cinnlite_ufunc(const void *args, int64_t begin, int64_t end, int64_t worker) {
    const struct cinnlite_ufunc *u = args;
    char *at[8];
    intptr_t length = ((void)worker, end - begin);
    for (int n = 0; n < u->count; n++) at[n] = (char *)u->operands[n] + begin * u->steps[n];
    if (length) ((void (*)(char **, const intptr_t *, const intptr_t *, intptr_t))u->loop[0])(at, &length, u->steps, u->loop[1]);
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
