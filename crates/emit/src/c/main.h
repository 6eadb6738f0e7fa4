
#include <time.h>

static double rc_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Checks the kernel against another realization of it, which must give the same values, and times it. */
int main(void) {
  void *arrays[rc_count], *expected[rc_count];
  if (!rc_processor_fits()) return fputs(RC_MISFIT "\n", stderr), 3;
  if (!rc_prepare(arrays, expected) || rc_run(arrays, rc_integers))
    return fputs("out of memory, or a subscript in the data is out of range\n", stderr), 1;
  if (!rc_agree(arrays, expected, 0)) return 1;

  /* The first window warms up. */
  double seconds = 0;
  for (int window = 0; window < 2; window++) {
    const double start = rc_now();
    long calls = 0;
    do rc_run(arrays, rc_integers), calls++;
    while (rc_now() - start < 0.2);
    seconds = (rc_now() - start) / (double)calls;
  }
  rc_say_checked(expected, 0);
  printf("; %.4g s a call, with its scratch and its threads made each time\n", seconds);
  for (int a = 0; a < rc_count; a++) free(arrays[a]), free(expected[a]);
  return 0;
}
