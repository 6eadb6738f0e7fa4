/* What the test programs share. Each runs the check that its argument names, and prints nothing if it holds. */
#define _GNU_SOURCE
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <rhocast.h>

#define EXPECT(condition) \
  ((condition) ? (void)0 : (printf("%s:%d: %s\nmessage: %s\n", __FILE__, __LINE__, #condition, rhocast_message()), exit(1)))
#define FAILS(call, code, words) EXPECT((call) == RHOCAST_ERROR_##code && strstr(rhocast_message(), words))
#define LIST(...) (int)(sizeof((rhocast_arg[]){__VA_ARGS__}) / sizeof(rhocast_arg)), (rhocast_arg[]){__VA_ARGS__}
#define CALL(kernel, ...) rhocast_call(kernel, LIST(__VA_ARGS__))
#define CHECK(name) if (!strcmp(argv[1], #name)) return name(), 0

static inline rhocast_kernel *compile(const char *text, const char *options) {
  rhocast_kernel *kernel;
  EXPECT(rhocast_compile(text, options, &kernel) == RHOCAST_OK);
  return kernel;
}

static inline rhocast_arg vector(double *data, int64_t length, int64_t step) {
  return rhocast_vector(RHOCAST_F64, data, length, step);
}

static inline rhocast_prediction predict(rhocast_kernel *kernel) {
  rhocast_prediction prediction;
  EXPECT(rhocast_predict(kernel, 0, NULL, &prediction) == RHOCAST_OK);
  return prediction;
}

/* The threads that the library's pool has started. Each has its name once it has done some work. */
static inline int pool_threads(void) {
  int count = 0;
  DIR *tasks = opendir("/proc/self/task");
  for (struct dirent *task; (task = readdir(tasks));) {
    char path[300], name[32] = "";
    snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
    FILE *file = fopen(path, "r");
    if (file) count += fgets(name, sizeof name, file) && !strncmp(name, "rhocast-", 8), fclose(file);
  }
  closedir(tasks);
  return count;
}

/* Work enough for two threads, with scratch between its two phases. */
enum { LONG = 200000 };
static const char CENTRE[] = "kernel centre(x: f64[N]) -> y: f64[N] {\n  y = x - sum(i: x[i]) / N\n}";

/* Calls CENTRE with its own memory, of 2 * LONG elements, on data that depend on `seed`. */
static inline void centre(rhocast_kernel *kernel, double *memory, int seed) {
  double *x = memory, *y = memory + LONG;
  for (int i = 0; i < LONG; i++) x[i] = seed + (i % 2 ? seed : -seed), y[i] = 0;
  EXPECT(CALL(kernel, vector(x, LONG, 1), vector(y, LONG, 1)) == RHOCAST_OK);
  for (int i = 0; i < LONG; i++) EXPECT(y[i] == (i % 2 ? seed : -seed));
}
