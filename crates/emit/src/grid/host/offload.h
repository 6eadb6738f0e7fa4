
/* Where this thread's regions run, once it has asked. */
static __thread int rc_where, rc_has_asked;

static int rc_allows_host(void) {
  const char *allowed = getenv("RHOCAST_ALLOW_HOST");
  return allowed && !strcmp(allowed, "1");
}

static int rc_open(void) {
  rc_where = rc_find(), rc_has_asked = 1;
  return rc_where == rc_host && !rc_allows_host() ? rc_no_device : 0;
}

static void rc_close(void) { rc_has_asked = 0; }

static int rc_allocate(void **memory, size_t bytes) {
  return (*memory = rc_obtain(bytes, rc_where)) ? 0 : rc_no_memory;
}

static void rc_release(void *memory) { rc_return(memory, rc_where); }

static int rc_send(void *memory, void *from, size_t bytes) {
  return rc_to_device(memory, from, bytes, rc_where) ? rc_device_failed : 0;
}

static int rc_receive(void *to, void *memory, size_t bytes) {
  return rc_to_host(to, memory, bytes, rc_where) ? rc_device_failed : 0;
}

static int rc_device(void) { return rc_has_asked ? rc_where : rc_allows_host() ? rc_find() : RC_DEFAULT_DEVICE; }

/* Runs one launch, and waits. */
__attribute__((unused)) static int rc_queue_one(int number, void **pointers, long long *integers, void *context) {
  for (int p = 0; p < rc_pointers; p++)
    if ((size_t)pointers[p] % rc_alignment) return rc_bad_argument;
  const int where = rc_device();
  volatile int strayed = 0;
  rc_launches[number].kernel(pointers, integers, where, where == rc_host && rc_allows_host(), (size_t)&strayed);
  return strayed ? rc_no_device : 0;
}

/* Reads the first two words of the scratch. */
__attribute__((unused)) static int rc_look(void *scratch, long long *words, void *context) {
  return rc_to_host(words, scratch, 2 * sizeof *words, rc_device()) ? rc_device_failed : 0;
}

/* Makes some calls. If `seconds` is given, it gets their time. */
static int rc_repeat(void **pointers, long long *integers, long calls, double *seconds) {
  struct timespec start, stop;
  int status = 0;
  clock_gettime(CLOCK_MONOTONIC, &start);
  while (!status && calls-- > 0) status = rc_start(pointers, integers, 0);
  clock_gettime(CLOCK_MONOTONIC, &stop);
  if (seconds) *seconds = (double)(stop.tv_sec - start.tv_sec) + 1e-9 * (double)(stop.tv_nsec - start.tv_nsec);
  return status;
}

__attribute__((unused)) static const char *rc_cause(void) {
  return rc_where == rc_host ? "a region ran on the host, which only RHOCAST_ALLOW_HOST=1 allows"
                             : "the runtime gives no cause";
}

__attribute__((unused)) static const char *rc_device_name(void) {
  return rc_where == rc_host ? "THE HOST, and no device" : "the default device";
}
