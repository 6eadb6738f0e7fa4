// What a file that stands alone calls of the vendor's runtime. SHIM_DEVICES=0 hides the device.
#include <stdlib.h>

enum cudaError_t { cudaSuccess, cudaErrorInvalidValue, cudaErrorMemoryAllocation, cudaErrorNoDevice };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
struct cudaDeviceProp { char name[256]; };
typedef struct cudaStream *cudaStream_t;
typedef double *cudaEvent_t;

// The kernel that has last asked for more than 48 KiB of shared memory.
inline const void *cudaGranted;

inline const char *cudaGetErrorString(cudaError_t status) {
  const char *const texts[] = {"no error", "invalid argument", "out of memory", "no device is detected"};
  return texts[status];
}
inline cudaError_t cudaGetDeviceCount(int *count) {
  *count = getenv("SHIM_DEVICES") ? atoi(getenv("SHIM_DEVICES")) : 1;
  return *count ? cudaSuccess : cudaErrorNoDevice;
}
inline cudaError_t cudaGetDevice(int *device) { return *device = 0, cudaSuccess; }
inline cudaError_t cudaGetDeviceProperties(cudaDeviceProp *out, int) { return *out = {"the shim"}, cudaSuccess; }
inline cudaError_t cudaMalloc(void **memory, size_t bytes) {
  return (*memory = shim_allocate(bytes)) ? cudaSuccess : cudaErrorMemoryAllocation;
}
inline cudaError_t cudaFree(void *) { return cudaSuccess; }
inline cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, cudaMemcpyKind) {
  return __builtin_memcpy(to, from, bytes), cudaSuccess;
}
inline cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind, cudaStream_t) {
  return cudaMemcpy(to, from, bytes, kind);
}
inline cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
inline cudaError_t cudaFuncSetAttribute(const void *kernel, cudaFuncAttribute, int) {
  return cudaGranted = kernel, cudaSuccess;
}
inline cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **parameters, size_t shared,
                                    cudaStream_t) {
  if (shared > 48 * 1024 && kernel != cudaGranted) return cudaErrorInvalidValue;
  return shim_run(kernel, grid.x, block.x, shared, parameters) ? cudaErrorInvalidValue : cudaSuccess;
}
inline cudaError_t cudaEventCreate(cudaEvent_t *event) { return *event = (double *)malloc(8), cudaSuccess; }
inline cudaError_t cudaEventDestroy(cudaEvent_t event) { return free(event), cudaSuccess; }
inline cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) { return *event = shim_milliseconds(), cudaSuccess; }
inline cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
inline cudaError_t cudaEventElapsedTime(float *time, cudaEvent_t start, cudaEvent_t stop) {
  return *time = *stop - *start, cudaSuccess;
}
