// The words of CUDA and of HIP that device code uses.

#define __device__
#define __global__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(threads, resident)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define global_amdgpu_flat_work_group_size(least, most) used
#define amdgpu_waves_per_eu(least) used

struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
struct dim3 { int x; dim3(int x) : x(x) {} };
#define blockIdx dim3(shim_block)
#define threadIdx dim3(shim_thread)

#define __syncthreads shim_barrier
#define __cvta_generic_to_shared shim_shared_address
#define __float_as_uint(a) __builtin_bit_cast(unsigned, a)
#define __uint_as_float(b) __builtin_bit_cast(float, b)
#define __double_as_longlong(a) __builtin_bit_cast(long long, a)
#define __longlong_as_double(b) __builtin_bit_cast(double, b)
#define __fmul_rn(a, b) ((float)(a) * (float)(b))
#define __dmul_rn(a, b) ((double)(a) * (double)(b))
#define __fdiv_rn(a, b) ((float)(a) / (float)(b))
#define __ddiv_rn(a, b) ((double)(a) / (double)(b))
#define __fmaf_rn __builtin_fmaf
#define __fma_rn __builtin_fma
#define __fsqrt_rn __builtin_sqrtf
#define __dsqrt_rn __builtin_sqrt
#define floorf(a) __builtin_floorf(a)
#define floor(a) __builtin_floor(a)
#define fabsf(a) __builtin_fabsf(a)
#define fabs(a) __builtin_fabs(a)
template <class T> T __ldg(const T *p) { return *p; }
template <class T> T __ldcs(const T *p) { return *p; }
template <class T> void __stcs(T *p, T value) { *p = value; }

template <class T> ShimOperand shim_input(const char *constraint, T value) {
  ShimOperand operand = {constraint, sizeof value, 0, nullptr};
  __builtin_memcpy(&operand.bits, &value, sizeof value);
  return operand;
}

template <class T> ShimOperand shim_output(const char *constraint, T &place) {
  ShimOperand operand = shim_input(constraint, place);
  if (constraint[0] == '=') operand.bits = ~0ull;
  operand.place = &place;
  return operand;
}

#define SHIM_ASM(text, ...) do { \
    static ShimInstruction instruction; \
    ShimOperand operands[] = {__VA_ARGS__}; \
    shim_asm(instruction, text, operands); \
  } while (0)

template <class T> T __shfl_xor_sync(unsigned members, T value, int mask) {
  if (members != ~0u || mask >= 32) shim_fail("a shuffle is not of one whole warp");
  const uint64_t word = shim_exchange(shim_input("", value).bits, (shim_thread % 32) ^ mask, 32);
  __builtin_memcpy(&value, &word, sizeof value);
  return value;
}

#define shim_amdgcn_workgroup_id_x() shim_block
#define shim_amdgcn_workitem_id_x() shim_thread
#define shim_amdgcn_wavefrontsize() 64u
#define shim_amdgcn_fence(order, scope)
#define shim_amdgcn_s_barrier shim_barrier
#define shim_amdgcn_exp2f __builtin_exp2f
// The address counts bytes, four to a lane.
inline int shim_amdgcn_ds_bpermute(int address, int word) { return shim_exchange(word, address / 4 % 64, 64); }

// A launch gives the address of each parameter.
template <class I, I... at> struct ShimCaller {
  template <class... T> static void call(const void *function, void **parameters) {
    ((void (*)(T...))function)(*(T *)parameters[at]...);
  }
};

template <class... T> ShimKernel shim_kernel(const char *name, void (*function)(T...), ShimKernel *self) {
  ShimKernel *const next = shim_kernels;
  shim_kernels = self;
  return {name, (const void *)function, __make_integer_seq<ShimCaller, size_t, sizeof...(T)>::template call<T...>, next};
}

#define SHIM_KERNEL(name) static ShimKernel shim_##name = shim_kernel(#name, name, &shim_##name);
