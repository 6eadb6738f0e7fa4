
#include <sched.h>

/* One thread's part of a call. Worker w of each phase goes to thread w mod threads. Where the code
   jumps, thread 0 reads the status between two barriers, and tells the others through `next`. */
static int rc_share(void *const *arrays, const rc_int *integers, void *room,
                    int thread, int threads, void (*barrier)(void *), void *team) {
  if (thread < 0 || thread >= threads || (threads > 1 && !barrier) || (rc_room_bytes && !room)) return -2;
  char *scratch = rc_room_bytes ? (char *)room + sizeof(rc_int) : 0;
  if (scratch) scratch += -(size_t)scratch % rc_scratch_align;
  rc_int *const status = (rc_int *)scratch, *const next = rc_jumps ? status - 1 : 0;
  int phase = 0;
  if (rc_jumps && thread == 0) status[0] = 1, status[1] = 0;
  if (threads > 1) barrier(team);
  while (phase >= 0 && rc_workers[phase]) {
    for (int w = thread; w < rc_workers[phase]; w += threads) rc_kernel(phase, w, arrays, integers, scratch);
    if (threads > 1) barrier(team);
    if (rc_jumps) {
      if (thread == 0) *next = status[1] ? -1 : status[0], status[0]++;
      if (threads > 1) barrier(team);
    }
    phase = rc_jumps ? (int)*next : phase + 1;
  }
  if (rc_jumps && threads > 1) barrier(team);
  return phase < 0 ? -4 : 0;
}

struct rc_pool {
  pthread_mutex_t lock;
  pthread_cond_t passed;
  unsigned arrived, round;
  int threads, numbered;
  /* Those of the present call. Null arrays end the threads. */
  void *const *arrays;
  const rc_int *integers;
  void *room;
  pthread_t helpers[rc_most_threads];
};

/* Waking a thread takes tens of microseconds, so one that waits first looks for some hundreds. It
   offers its core now and then, which the thread that it waits for may need. */
enum { rc_yields = 256, rc_looks_per_yield = 1024 };

static void rc_meet(void *context) {
  struct rc_pool *pool = (struct rc_pool *)context;
  const unsigned round = __atomic_load_n(&pool->round, __ATOMIC_ACQUIRE), all = (unsigned)pool->threads;
  const int is_last = __atomic_add_fetch(&pool->arrived, 1, __ATOMIC_ACQ_REL) == all;
  for (int yield = 0; !is_last && yield < rc_yields; yield++) {
    for (int look = 0; look < rc_looks_per_yield; look++)
      if (__atomic_load_n(&pool->round, __ATOMIC_ACQUIRE) != round) return;
    sched_yield();
  }
  pthread_mutex_lock(&pool->lock);
  if (is_last) {
    __atomic_store_n(&pool->arrived, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&pool->round, round + 1, __ATOMIC_RELEASE);
    pthread_cond_broadcast(&pool->passed);
  }
  while (__atomic_load_n(&pool->round, __ATOMIC_ACQUIRE) == round) pthread_cond_wait(&pool->passed, &pool->lock);
  pthread_mutex_unlock(&pool->lock);
}

static void *rc_help(void *context) {
  struct rc_pool *pool = (struct rc_pool *)context;
  /* The lock is held until the number of threads is known. */
  pthread_mutex_lock(&pool->lock);
  const int thread = ++pool->numbered;
  pthread_mutex_unlock(&pool->lock);
  for (rc_meet(pool); pool->arrays; rc_meet(pool))
    rc_share(pool->arrays, pool->integers, pool->room, thread, pool->threads, rc_meet, pool);
  return 0;
}

/* If the system refuses a thread, the others do its work. */
static int rc_open_context(void **made, int threads) {
  if (threads < 0) return -2;
  if (threads == 0 || threads > rc_most_threads) threads = rc_most_threads;
  struct rc_pool *pool = (struct rc_pool *)calloc(1, sizeof *pool);
  if (!pool || (rc_room_bytes && !(pool->room = malloc(rc_room_bytes)))) return free(pool), -1;
  pthread_mutex_init(&pool->lock, 0);
  pthread_cond_init(&pool->passed, 0);
  pthread_mutex_lock(&pool->lock);
  int started = 1;
  while (started < threads && !pthread_create(&pool->helpers[started], 0, rc_help, pool)) started++;
  pool->threads = started;
  pthread_mutex_unlock(&pool->lock);
  *made = pool;
  return 0;
}

static int rc_call_in(void *context, void *const *arrays, const rc_int *integers) {
  struct rc_pool *pool = (struct rc_pool *)context;
  if (!pool) return -2;
  pool->arrays = arrays, pool->integers = integers;
  if (pool->threads > 1) rc_meet(pool);
  return rc_share(arrays, integers, pool->room, 0, pool->threads, rc_meet, pool);
}

static void rc_close_context(void *context) {
  struct rc_pool *pool = (struct rc_pool *)context;
  if (!pool) return;
  pool->arrays = 0;
  rc_meet(pool);
  for (int thread = 1; thread < pool->threads; thread++) pthread_join(pool->helpers[thread], 0);
  pthread_cond_destroy(&pool->passed);
  pthread_mutex_destroy(&pool->lock);
  free(pool->room);
  free(pool);
}
