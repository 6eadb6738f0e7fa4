
#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L
#endif
#include <pthread.h>
#include <stdlib.h>

typedef void rc_function(int, int, void *const *, const rc_int *, char *);

struct rc_task {
  rc_function *function;
  int phase, worker, started;
  void *const *arrays;
  const rc_int *integers;
  char *scratch;
  pthread_t thread;
};

static void *rc_work(void *argument) {
  const struct rc_task *task = (const struct rc_task *)argument;
  task->function(task->phase, task->worker, task->arrays, task->integers, task->scratch);
  return 0;
}

/* Runs each phase on its number of workers. The list of those ends with 0. Code that `jumps` says in
   the first word of its scratch which phase is next, and in the second whether a check has failed. */
static int rc_phases(rc_function *function, const int *workers, size_t bytes, int jumps,
                     void *const *arrays, const rc_int *integers) {
  void *scratch = 0;
  if (bytes && posix_memalign(&scratch, 4096, bytes)) return -1;
  rc_int plain[2], *status = jumps ? (rc_int *)scratch : plain;
  for (int phase = 0; workers[phase]; phase = (int)status[0]) {
    status[0] = phase + 1, status[1] = 0;
    struct rc_task *tasks = (struct rc_task *)calloc(workers[phase], sizeof *tasks);
    if (!tasks) return free(scratch), -1;
    for (int w = workers[phase] - 1; w >= 0; w--) {
      tasks[w].function = function, tasks[w].phase = phase, tasks[w].worker = w;
      tasks[w].arrays = arrays, tasks[w].integers = integers, tasks[w].scratch = (char *)scratch;
      if (w > 0 && !pthread_create(&tasks[w].thread, 0, rc_work, &tasks[w])) tasks[w].started = 1;
      else rc_work(&tasks[w]);
    }
    for (int w = 1; w < workers[phase]; w++)
      if (tasks[w].started) pthread_join(tasks[w].thread, 0);
    free(tasks);
    if (status[1]) return free(scratch), -4;
  }
  free(scratch);
  return 0;
}
