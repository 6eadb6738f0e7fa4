/* Calls the kernels `centre` and `relax` in each way that their headers offer. */
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "centre.h"
#include "relax.h"

#define EXPECT(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))

/* The linker sends the kernels' requests for memory and threads here. */
static int requests, refuses_threads;
__typeof__(malloc) __real_malloc;
__typeof__(calloc) __real_calloc;
__typeof__(posix_memalign) __real_posix_memalign;
__typeof__(pthread_create) __real_pthread_create;
void *__wrap_malloc(size_t bytes) { return requests++, __real_malloc(bytes); }
void *__wrap_calloc(size_t count, size_t bytes) { return requests++, __real_calloc(count, bytes); }
int __wrap_posix_memalign(void **made, size_t align, size_t bytes) { return requests++, __real_posix_memalign(made, align, bytes); }
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *with) {
  return requests++, refuses_threads ? 1 : __real_pthread_create(thread, attributes, run, with);
}

enum { N = 200000 };
static double x[N], y[N], expected[N];
static const int inside = 5, outside = N - 2;

static void barrier(void *team) {
  (void)team;
#pragma omp barrier
}

static void in_a_context(int threads) {
  struct rhocast_centre_context *centre;
  struct rhocast_relax_context *relax;
  EXPECT(!rhocast_centre_open(&centre, threads) && !rhocast_relax_open(&relax, threads));
  const int before = requests;
  for (int round = 0; round < 2; round++) {
    EXPECT(rhocast_relax_call(relax, &outside, y, 4) == -4 && rhocast_relax_call(relax, &inside, y, 10) == -2);
    EXPECT(!rhocast_centre_call(centre, x, y) && !rhocast_relax_call(relax, &inside, y, 3));
    EXPECT(!memcmp(y, expected, sizeof y));
  }
  EXPECT(requests == before);
  rhocast_centre_close(centre), rhocast_relax_close(relax);
}

static void in_a_team(int threads) {
  char *first = malloc(rhocast_centre_scratch_bytes() + 1), *second = malloc(rhocast_relax_scratch_bytes() + 1);
  const int before = requests;
#pragma omp parallel num_threads(threads)
  {
    const int me = omp_get_thread_num(), all = omp_get_num_threads();
    void (*const wait)(void *) = all > 1 ? barrier : NULL;
    EXPECT(rhocast_relax_team(&outside, y, 4, second + 1, me, all, wait, NULL) == -4);
    EXPECT(!rhocast_centre_team(x, y, first + 1, me, all, wait, NULL));
    EXPECT(!rhocast_relax_team(&inside, y, 3, second + 1, me, all, wait, NULL));
    EXPECT(!memcmp(y, expected, sizeof y));
  }
  EXPECT(requests == before);
  EXPECT(rhocast_centre_team(x, y, NULL, 0, 1, NULL, NULL) == -2);
  EXPECT(rhocast_centre_team(x, y, first, 1, 1, NULL, NULL) == -2 && rhocast_centre_team(x, y, first, 0, 2, NULL, NULL) == -2);
  free(first), free(second);
}

int main(void) {
  for (int i = 0; i < N; i++) x[i] = 1.0 / (1 + i % 97);
  EXPECT(!rhocast_centre(x, expected) && !rhocast_relax(&inside, expected, 3) && requests > 0);
  for (int threads = 0; threads <= 3; threads++) in_a_context(threads);
  for (int threads = 1; threads <= 3; threads++) in_a_team(threads);
  refuses_threads = 1;
  in_a_context(0);

  struct rhocast_centre_context *context;
  EXPECT(rhocast_centre_open(&context, -1) == -2 && !context && rhocast_centre_open(NULL, 0) == -2);
  EXPECT(rhocast_centre_call(NULL, x, y) == -2);
  rhocast_centre_close(NULL);
}
