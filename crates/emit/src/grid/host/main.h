
static int rc_complain(int status) {
  const char *what = status == rc_no_device   ? "there is no device"
                     : status == rc_no_memory ? "the device is out of memory"
                                              : rc_fault               ? "the data is out of range"
                                              : "the device failed";
  fprintf(stderr, "%s: %s\n", what, rc_fault ? rc_fault : rc_cause());
  return status == rc_no_device ? 3 : 1;
}

/* Checks the kernel against plain loops on the host, and times it. Results start out random, so a
   device that does nothing fails the check. */
int main(void) {
  void *arrays[rc_count], *expected[rc_count];
  long long integers[rc_integer_count + 1];
  for (int i = 0; i <= rc_integer_count; i++) integers[i] = rc_integers[i];
  int status = rc_open();
  rc_close();
  if (status) return rc_complain(status);
  if (!rc_prepare(arrays, expected)) return fputs("out of memory\n", stderr), 1;
  if ((status = rc_call(arrays, integers, 1, 0))) return rc_complain(status);
  if (!rc_agree(arrays, expected, rc_tolerance)) return 1;

  /* The first window warms up, and tells how many calls fill the second. */
  const double window = 0.2, most_calls = 20000;
  double once = 0, seconds = 0;
  if ((status = rc_call(arrays, integers, 1, &once))) return rc_complain(status);
  const long calls = once * most_calls < window ? (long)most_calls : 1 + (long)(window / once);
  if ((status = rc_call(arrays, integers, calls, &seconds))) return rc_complain(status);
  rc_say_checked(expected, rc_tolerance);
  printf("; %.4g s a call on %s, by %s and without transfers\n", seconds / (double)calls, rc_device_name(), rc_clock);
  for (int a = 0; a < rc_count; a++) free(arrays[a]), free(expected[a]);
  return 0;
}
