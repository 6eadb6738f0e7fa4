
/* What this file needs of OpenCL 1.2. It is loaded at run time, so no header or library is needed
   to build. Every handle is a pointer, and the numbers are those of CL/cl.h. */
enum {
  rc_cl_cpu = 2, rc_cl_gpu_or_accelerator = 4 | 8, rc_cl_device_name = 0x102b, rc_cl_profiling = 2,
  rc_cl_read_write = 1, rc_cl_build_log = 0x1183, rc_cl_start = 0x1282, rc_cl_end = 0x1283,
  rc_cl_allocation_failure = -4
};
#define RC_CL_FUNCTIONS(X) \
  X(int, GetPlatformIDs, (unsigned, void **, unsigned *)) \
  X(int, GetDeviceIDs, (void *, uint64_t, unsigned, void **, unsigned *)) \
  X(int, GetDeviceInfo, (void *, unsigned, size_t, void *, size_t *)) \
  X(void *, CreateContext, (void *, unsigned, void **, void *, void *, int *)) \
  X(void *, CreateCommandQueue, (void *, void *, uint64_t, int *)) \
  X(void *, CreateProgramWithSource, (void *, unsigned, const char **, size_t *, int *)) \
  X(int, BuildProgram, (void *, unsigned, void **, const char *, void *, void *)) \
  X(int, GetProgramBuildInfo, (void *, void *, unsigned, size_t, void *, size_t *)) \
  X(void *, CreateKernel, (void *, const char *, int *)) \
  X(void *, CreateBuffer, (void *, uint64_t, size_t, void *, int *)) \
  X(int, ReleaseMemObject, (void *)) \
  X(int, EnqueueWriteBuffer, (void *, void *, unsigned, size_t, size_t, const void *, unsigned, void *, void *)) \
  X(int, EnqueueReadBuffer, (void *, void *, unsigned, size_t, size_t, void *, unsigned, void *, void *)) \
  X(int, SetKernelArg, (void *, unsigned, size_t, const void *)) \
  X(int, EnqueueNDRangeKernel, (void *, void *, unsigned, size_t *, size_t *, size_t *, unsigned, void *, void **)) \
  X(int, Finish, (void *)) \
  X(int, GetEventProfilingInfo, (void *, unsigned, size_t, void *, size_t *)) \
  X(int, ReleaseEvent, (void *))
#define RC_CL_MEMBER(result, name, parameters) result (*name) parameters;
#define RC_CL_LOAD(result, name, parameters) && (*(void **)&rc_cl.name = dlsym(library, "cl" #name))

static struct { RC_CL_FUNCTIONS(RC_CL_MEMBER) } rc_cl;

/* The first call builds the kernels, and keeps them or its failure. Calls take turns under the lock. */
static pthread_mutex_t rc_lock = PTHREAD_MUTEX_INITIALIZER;
static void *rc_device, *rc_context, *rc_queue, *rc_kernels[sizeof rc_launches / sizeof rc_launches[0]];
static char rc_message[8192];

static int rc_fails(int status) {
  if (status) snprintf(rc_message, sizeof rc_message, "OpenCL's error %d", status);
  return status != 0;
}

static int rc_find(uint64_t kind) {
  enum { most = 16 };
  void *platforms[most];
  unsigned count = 0;
  if (rc_cl.GetPlatformIDs(most, platforms, &count)) return 0;
  for (unsigned p = 0; p < count && p < most; p++)
    if (!rc_cl.GetDeviceIDs(platforms[p], kind, 1, &rc_device, 0)) return 1;
  return 0;
}

/* Why no device can be had, or else nothing. */
static const char *rc_choose(void) {
  const char *allowed = getenv("RHOCAST_ALLOW_HOST");
  void *library = dlopen("libOpenCL.so.1", RTLD_NOW);
  if (!library) library = dlopen("/System/Library/Frameworks/OpenCL.framework/OpenCL", RTLD_NOW);
  if (!(library RC_CL_FUNCTIONS(RC_CL_LOAD))) return "libOpenCL.so.1 cannot be loaded";
  if (rc_find(rc_cl_gpu_or_accelerator)) return 0;
  if (!rc_find(rc_cl_cpu)) return "OpenCL lists none";
  return allowed && !strcmp(allowed, "1") ? 0 : "OpenCL has only the host's CPU, which RHOCAST_ALLOW_HOST=1 allows";
}

static int rc_build(void) {
  const char *missing = rc_choose(), *pieces[] = {rc_directives, rc_source};
  int status = 0;
  void *program = 0;
  if (missing) return snprintf(rc_message, sizeof rc_message, "%s", missing), rc_no_device;
  rc_context = rc_cl.CreateContext(0, 1, &rc_device, 0, 0, &status);
  if (!status) rc_queue = rc_cl.CreateCommandQueue(rc_context, rc_device, rc_cl_profiling, &status);
  if (!status) program = rc_cl.CreateProgramWithSource(rc_context, 2, pieces, 0, &status);
  if (!status && rc_fails(rc_cl.BuildProgram(program, 1, &rc_device, rc_flags, 0, 0))) {
    const size_t used = strlen(strcat(rc_message, " from its compiler\n"));
    rc_cl.GetProgramBuildInfo(program, rc_device, rc_cl_build_log, sizeof rc_message - used, rc_message + used, 0);
    return rc_device_failed;
  }
  for (int l = 0; !status && rc_launches[l].blocks; l++)
    rc_kernels[l] = rc_cl.CreateKernel(program, (const char *)rc_launches[l].kernel, &status);
  return rc_fails(status) ? rc_device_failed : 0;
}

static int rc_open(void) {
  static int tried, status;
  pthread_mutex_lock(&rc_lock);
  if (!tried) tried = 1, status = rc_build();
  return status;
}

static void rc_close(void) { pthread_mutex_unlock(&rc_lock); }

/* Some drivers find that memory has run out only when it is first used. */
static int rc_outcome(int status) {
  return !rc_fails(status) ? 0 : status == rc_cl_allocation_failure ? rc_no_memory : rc_device_failed;
}

static int rc_allocate(void **memory, size_t bytes) {
  int status;
  *memory = rc_cl.CreateBuffer(rc_context, rc_cl_read_write, bytes, 0, &status);
  return rc_fails(status) ? rc_no_memory : 0;
}

static void rc_release(void *memory) { rc_cl.ReleaseMemObject(memory); }

static int rc_send(void *memory, const void *from, size_t bytes) {
  return rc_outcome(rc_cl.EnqueueWriteBuffer(rc_queue, memory, 1, 0, bytes, from, 0, 0, 0));
}

static int rc_receive(void *to, void *memory, size_t bytes) {
  return rc_outcome(rc_cl.EnqueueReadBuffer(rc_queue, memory, 1, 0, bytes, to, 0, 0, 0));
}

/* Starts one launch. The context holds the events of the first launch so far, and of the last other one. */
__attribute__((unused)) static int rc_queue_one(int l, void **pointers, long long *integers, void *context) {
  void **ends = context;
  int status = 0;
  size_t threads = rc_launches[l].threads, all = threads * rc_launches[l].blocks;
  for (int p = 0; !status && p < rc_pointers; p++)
    status = rc_cl.SetKernelArg(rc_kernels[l], p, sizeof *pointers, &pointers[p]);
  for (int i = 0; !status && i < rc_integer_count + rc_counters; i++)
    status = rc_cl.SetKernelArg(rc_kernels[l], rc_pointers + i, sizeof *integers, &integers[i]);
  if (ends[1]) rc_cl.ReleaseEvent(ends[1]), ends[1] = 0;
  if (!status)
    status = rc_cl.EnqueueNDRangeKernel(rc_queue, rc_kernels[l], 1, 0, &all, &threads, 0, 0, &ends[ends[0] != 0]);
  return rc_outcome(status);
}

/* Waits for the launches so far, and reads the first two words of the scratch. */
__attribute__((unused)) static int rc_look(void *scratch, long long *words, void *context) {
  return (void)context, rc_receive(words, scratch, 2 * sizeof *words);
}

/* Makes some calls, and waits for them. If `seconds` is given, it gets their time by the device's events. */
static int rc_repeat(void **pointers, long long *integers, long calls, double *seconds) {
  void *ends[2] = {0, 0};
  uint64_t start = 0, stop = 0;
  int failure = 0;
  while (!failure && calls-- > 0) failure = rc_start(pointers, integers, ends);
  int status = rc_cl.Finish(rc_queue);
  if (!status && ends[0]) status = rc_cl.GetEventProfilingInfo(ends[0], rc_cl_start, sizeof start, &start, 0);
  if (!status && ends[0]) status = rc_cl.GetEventProfilingInfo(ends[ends[1] != 0], rc_cl_end, sizeof stop, &stop, 0);
  for (int e = 0; e < 2; e++)
    if (ends[e]) rc_cl.ReleaseEvent(ends[e]);
  if (seconds) *seconds = 1e-9 * (double)(stop - start);
  return failure ? failure : rc_outcome(status);
}

__attribute__((unused)) static const char *rc_cause(void) { return rc_message; }

__attribute__((unused)) static const char *rc_device_name(void) {
  static char name[1024];
  enum { room = sizeof name - 32 };
  if (rc_cl.GetDeviceInfo(rc_device, rc_cl_device_name, room, name, 0)) return "a device";
  return rc_find(rc_cl_gpu_or_accelerator) ? name : strcat(name, ", the host's CPU");
}
