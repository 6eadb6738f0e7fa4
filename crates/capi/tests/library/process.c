/* What the library does to the program around it. This is built with OpenMP, and without. */
#include "checks.h"

#include <dlfcn.h>
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef _OPENMP
#include <omp.h>
#endif

/* These stand in front of the C library's functions, and count their calls. */
static _Thread_local int allocations;
static atomic_int started, handlers;
#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *malloc(size_t bytes) { return allocations++, __libc_malloc(bytes); }
void *calloc(size_t count, size_t bytes) { return allocations++, __libc_calloc(count, bytes); }
void *realloc(void *old, size_t bytes) { return allocations++, __libc_realloc(old, bytes); }
int posix_memalign(void **made, size_t align, size_t bytes) { return allocations++, REAL(posix_memalign)(made, align, bytes); }
void *mmap64(void *at, size_t bytes, int access, int flags, int file, off64_t offset) {
  return allocations++, REAL(mmap64)(at, bytes, access, flags, file, offset);
}
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *with) {
  started++;
  return REAL(pthread_create)(thread, attributes, run, with);
}
int sigaction(int signal, const struct sigaction *new, struct sigaction *old) {
  handlers += new != NULL;
  return REAL(sigaction)(signal, new, old);
}

static double memory[4][2 * LONG];

static rhocast_kernel *compile_centre(void) { return compile(CENTRE, "N=200000"); }

/* Prints the threads of a call, and those that the first call has started. */
static void threads(void) {
  rhocast_kernel *kernel = compile_centre();
  const int before = started;
  centre(kernel, memory[0], 1);
  const int new = started - before;
  printf("%d %d\n", (int)predict(kernel).threads, new);
}

static void repeats(void) {
  rhocast_kernel *kernel = compile_centre();
  for (int round = 0; round < 3; round++) {
    const int before = allocations + started;
    centre(kernel, memory[0], round);
    /* These arrays are interleaved, so the result goes through a copy. */
    EXPECT(CALL(kernel, vector(memory[1], LONG, 2), vector(memory[1] + 1, LONG, 2)) == RHOCAST_OK);
    EXPECT((allocations + started == before) == (round > 0));
  }
}

static void manners(void) {
  cpu_set_t before, after;
  sched_getaffinity(0, sizeof before, &before);
  fesetround(FE_UPWARD);
  feclearexcept(FE_ALL_EXCEPT);
  const int traps = feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW) < 0 ? 0 : fegetexcept();
  /* Through a C compiler there are temporary files, which the command guards with handlers. */
  const char *options[] = {"N=2", "N=2 --target c"};
  for (int at = 0; at < 2; at++) {
    rhocast_kernel *kernel = compile("kernel k(x: f64[N]) -> y: f64[N] {\n y = 1 / x\n}", options[at]);
    double x[] = {3, 0}, y[2];
    EXPECT(predict(kernel).threads == 1 && CALL(kernel, vector(x, 2, 1), vector(y, 2, 1)) == RHOCAST_OK);
    EXPECT(y[0] == 0x1.5555555555555p-2 && y[1] == __builtin_inf());
  }
#ifdef __x86_64__
  EXPECT(!fetestexcept(FE_ALL_EXCEPT));
#endif
  centre(compile_centre(), memory[0], 1);
  volatile double three = 3;
  EXPECT(1 / three == 0x1.5555555555556p-2 && fegetexcept() == traps && handlers == 0);
  sched_getaffinity(0, sizeof after, &after);
  EXPECT(CPU_EQUAL(&before, &after));
}

/* The parent's threads have worked, and the child has none of them. */
static void forks(void) {
  rhocast_kernel *kernel = compile_centre();
  centre(kernel, memory[0], 1);
  const pid_t child = fork();
  centre(kernel, memory[0], 2);
  centre(compile(CENTRE, NULL), memory[0], 3);
  if (child == 0) exit(0);
  int status;
  EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

static rhocast_kernel *shared;

static void *call_often(void *number) {
  for (int round = 0; round < 5; round++) centre(shared, memory[(intptr_t)number], 10 * round + (int)(intptr_t)number);
  return NULL;
}

static void callers(void) {
  pthread_t all[4];
  shared = compile(CENTRE, NULL);
  for (intptr_t at = 0; at < 4; at++) EXPECT(!pthread_create(&all[at], NULL, call_often, (void *)at));
  for (int at = 0; at < 4; at++) pthread_join(all[at], NULL);
  EXPECT(pool_threads() <= 1);
}

#ifdef _OPENMP
static void region(void) {
  shared = compile_centre();
  int team = 0;
#pragma omp parallel num_threads(4) reduction(+ : team)
  {
    team++;
    rhocast_kernel *own = compile(CENTRE, NULL);
    centre(own, memory[omp_get_thread_num()], 7);
    rhocast_free(own);
    call_often((void *)(intptr_t)omp_get_thread_num());
    EXPECT(predict(shared).threads == 1);
  }
  /* Outside the region, the work goes to the threads that OpenMP has already. */
  const int before = started;
  centre(shared, memory[0], 1);
  EXPECT(team == 4 && started == before && pool_threads() == 0);
}
#endif

int main(int argc, char **argv) {
  EXPECT(argc == 2);
  /* A check that would wait for ever fails. */
  alarm(120);
  CHECK(threads);
  CHECK(repeats);
  CHECK(manners);
  CHECK(forks);
  CHECK(callers);
#ifdef _OPENMP
  CHECK(region);
#endif
  return 2;
}
