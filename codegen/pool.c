/* The thread pool. Chunks of a loop are claimed from a counter, and the caller works too. It never
   waits for a worker that has not started, so a busy machine slows it no more than a serial loop. */
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { CINNLITE_MIN_WORK = 50000 }; /* operations that pay for one more thread */
enum { CINNLITE_SPINS = 4000 };     /* how long a thread polls before it sleeps or yields */
enum { CINNLITE_OPEN = 1 << 30 };   /* in `state`: workers may join. The bits below count those that have. */

static struct {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    atomic_int busy, state, jobs, sleepers, stopping, workers;
    fenv_t mode; /* the caller's rounding, and whether it flushes subnormals to zero */
    cinnlite_task *task;
    const void *args;
    int64_t count, threads;
    _Atomic int64_t next, seats;
    pthread_t ids[1023]; /* `threads` is at most 1,024 */
} cinnlite_pool_ = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
#define POOL cinnlite_pool_

static void cinnlite_pause(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* Chunks shrink as the loop runs out, so that the threads finish together. */
static void cinnlite_work(int64_t worker) {
    for (int64_t begin = POOL.next; begin < POOL.count;) {
        int64_t end = begin + 1 + (POOL.count - begin) / (3 * POOL.threads);
        if (atomic_compare_exchange_weak(&POOL.next, &begin, end)) {
            POOL.task(POOL.args, begin, end, worker);
            begin = POOL.next;
        }
    }
}

static void *cinnlite_worker(void *unused) {
    for (int seen = -1;;) {
        for (int spin = 0; spin < CINNLITE_SPINS && POOL.jobs == seen; spin++) cinnlite_pause();
        if (POOL.jobs == seen) {
            pthread_mutex_lock(&POOL.lock);
            POOL.sleepers++;
            while (POOL.jobs == seen) pthread_cond_wait(&POOL.wake, &POOL.lock);
            POOL.sleepers--;
            pthread_mutex_unlock(&POOL.lock);
        }
        seen = POOL.jobs;
        if (POOL.stopping) return unused;
        if (POOL.state++ & CINNLITE_OPEN) {
            int64_t seat = POOL.seats++;
            if (seat < POOL.threads) fesetenv(&POOL.mode), cinnlite_work(seat);
        }
        POOL.state--; /* being locked, this also completes any streaming stores */
    }
}

static void cinnlite_announce(void) {
    POOL.jobs = (POOL.jobs + 1) % CINNLITE_OPEN;
    if (!POOL.sleepers) return;
    pthread_mutex_lock(&POOL.lock);
    pthread_cond_broadcast(&POOL.wake);
    pthread_mutex_unlock(&POOL.lock);
}

/* Python warns of a fork among threads, so idle workers end first. The next loop starts others. */
static void cinnlite_stop(void) {
    if (atomic_exchange(&POOL.busy, 1)) return;
    POOL.stopping = 1;
    cinnlite_announce();
    while (POOL.workers) pthread_join(POOL.ids[--POOL.workers], 0);
    POOL.busy = POOL.stopping = 0;
}

/* The child of a fork has none of the workers. */
static void cinnlite_forked(void) {
    pthread_mutex_init(&POOL.lock, 0);
    pthread_cond_init(&POOL.wake, 0);
    POOL.busy = POOL.state = POOL.sleepers = POOL.stopping = POOL.workers = 0;
}

static void cinnlite_handle_forks(void) { pthread_atfork(cinnlite_stop, 0, cinnlite_forked); }

/* Run `task` over range(count), where an iteration takes about `work` operations. Given an empty range, a task may look for signals. */
void cinnlite_parallel_for(cinnlite_task *task, const void *args, int64_t count, int64_t work, int64_t threads) {
    double worthwhile = 1 + (double)count * (double)work / CINNLITE_MIN_WORK;
    if (threads > worthwhile) threads = worthwhile < 1 ? 1 : (int64_t)worthwhile;
    if (threads > count) threads = count;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (threads > 1) pthread_once(&once, cinnlite_handle_forks);
    if (threads < 2 || atomic_exchange(&POOL.busy, 1)) { /* a second caller goes it alone */
        task(args, 0, count, 0);
        return;
    }
    while (POOL.workers < threads - 1 && !pthread_create(&POOL.ids[POOL.workers], 0, cinnlite_worker, 0))
        POOL.workers++;
    fegetenv(&POOL.mode);
    POOL.task = task, POOL.args = args, POOL.count = count, POOL.threads = threads;
    POOL.next = 0;
    POOL.seats = 1;
    POOL.state += CINNLITE_OPEN;
    cinnlite_announce();
    cinnlite_work(0);
    POOL.state -= CINNLITE_OPEN;
    for (int64_t spin = 0; POOL.state; spin++) spin < CINNLITE_SPINS ? cinnlite_pause() : (sched_yield(), task(args, 0, 0, 0));
    POOL.busy = 0;
}
