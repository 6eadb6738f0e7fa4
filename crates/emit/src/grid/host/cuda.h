
/* The status of this thread's last call that failed. */
static __thread cudaError_t rc_status;

static int rc_fails(cudaError_t status) {
  if (status != cudaSuccess) rc_status = status;
  return status != cudaSuccess;
}

static int rc_open(void) {
  int devices = 0;
  return rc_fails(cudaGetDeviceCount(&devices)) || devices == 0 ? rc_no_device : 0;
}

static void rc_close(void) {}

static int rc_allocate(void **memory, size_t bytes) {
  return rc_fails(cudaMalloc(memory, bytes)) ? rc_no_memory : 0;
}

static void rc_release(void *memory) { rc_fails(cudaFree(memory)); }

static int rc_send(void *memory, const void *from, size_t bytes) {
  return rc_fails(cudaMemcpy(memory, from, bytes, cudaMemcpyHostToDevice)) ? rc_device_failed : 0;
}

static int rc_receive(void *to, void *memory, size_t bytes) {
  return rc_fails(cudaMemcpy(to, memory, bytes, cudaMemcpyDeviceToHost)) ? rc_device_failed : 0;
}

/* Starts one launch on a stream. */
__attribute__((unused)) static int rc_queue_one(int number, void **pointers, long long *integers, void *stream) {
  enum { granted_shared = 48 * 1024 }; /* A kernel has to ask for more than this. */
  const struct rc_launch *launch = &rc_launches[number];
  void *parameters[rc_pointers + rc_integer_count + rc_counters];
  for (int p = 0; p < rc_pointers; p++) {
    if ((size_t)pointers[p] % rc_alignment) return rc_bad_argument;
    parameters[p] = &pointers[p];
  }
  for (int i = 0; i < rc_integer_count + rc_counters; i++) parameters[rc_pointers + i] = &integers[i];
  if (launch->shared > granted_shared &&
      rc_fails(cudaFuncSetAttribute(launch->kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, launch->shared)))
    return rc_device_failed;
  return rc_fails(cudaLaunchKernel(launch->kernel, dim3(launch->blocks), dim3(launch->threads), parameters,
                                   launch->shared, (cudaStream_t)stream)) ? rc_device_failed : 0;
}

/* Waits for the launches so far, and reads the first two words of the scratch. */
__attribute__((unused)) static int rc_look(void *scratch, long long *words, void *stream) {
  return rc_fails(cudaMemcpyAsync(words, scratch, 2 * sizeof *words, cudaMemcpyDeviceToHost, (cudaStream_t)stream)) ||
         rc_fails(cudaStreamSynchronize((cudaStream_t)stream)) ? rc_device_failed : 0;
}

/* Makes some calls, and waits for them. If `seconds` is given, it gets their time by the device's events. */
static int rc_repeat(void **pointers, long long *integers, long calls, double *seconds) {
  cudaEvent_t start = 0, stop = 0;
  float milliseconds = 0;
  int failed = rc_fails(cudaEventCreate(&start)) || rc_fails(cudaEventCreate(&stop)) ||
               rc_fails(cudaEventRecord(start, 0));
  while (!failed && calls-- > 0) failed = rc_start(pointers, integers, 0);
  failed = failed || rc_fails(cudaEventRecord(stop, 0)) || rc_fails(cudaEventSynchronize(stop)) ||
           rc_fails(cudaEventElapsedTime(&milliseconds, start, stop));
  if (start) rc_fails(cudaEventDestroy(start));
  if (stop) rc_fails(cudaEventDestroy(stop));
  if (seconds) *seconds = 1e-3 * milliseconds;
  return failed ? rc_device_failed : 0;
}

__attribute__((unused)) static const char *rc_cause(void) {
  return rc_status == cudaSuccess ? "the driver lists none" : cudaGetErrorString(rc_status);
}

__attribute__((unused)) static const char *rc_device_name(void) {
  static cudaDeviceProp properties;
  int device = 0;
  if (rc_fails(cudaGetDevice(&device)) || rc_fails(cudaGetDeviceProperties(&properties, device))) return "a device";
  return properties.name;
}
