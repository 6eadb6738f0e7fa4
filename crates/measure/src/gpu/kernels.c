/* The probe's kernels, in what CUDA C++ and OpenCL C have in common. Each one stores to out[0], which
   is the proof that it ran. `data` holds random floats, and `tiles` counts its tiles. */

#ifdef __OPENCL_VERSION__
#define ENTRY kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void
#define FUNCTION
#define GLOBAL global
#define SHARED local
#define BLOCK ((count)get_group_id(0))
#define THREAD ((unsigned)get_local_id(0))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define fmaf fma
typedef long count;
#else
#define ENTRY extern "C" __global__ void __launch_bounds__(THREADS)
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__
#define BLOCK ((count)blockIdx.x)
#define THREAD threadIdx.x
#define BARRIER __syncthreads()
typedef long long count;
#endif
#ifdef __CUDA_ARCH__
#define PAST_L1(address) __ldcg(address)
#else
#define PAST_L1(address) (*(address))
#endif

#define ARGUMENTS GLOBAL float4 *data, GLOBAL float *out, GLOBAL char *scratch, count tiles, count rounds
#define EACH(i, n) _Pragma("unroll") for (int i = 0; i < n; i++)
/* The vectors of one block. */
#define TILE (THREADS * VECTORS)
/* No sum here is ever this, but the compiler cannot know, and so must compute every thread's. */
#define KEEP(sum) if ((sum) == 1.2345e30f || (BLOCK == 0 && THREAD == 0)) out[0] = (float)(sum)

/* Random bits from a number. */
FUNCTION unsigned mixed(unsigned x) {
  x = (x ^ (x >> 16)) * 2654435761u;
  x = (x ^ (x >> 15)) * 2246822519u;
  return x ^ (x >> 13);
}

/* In -1..1, with every bit of the mantissa in use. */
FUNCTION float uniform(unsigned x) { return (float)(int)mixed(x + 1) * 0x1p-31f; }

#define SEED(i) (((unsigned)BLOCK * THREADS + THREAD) * 64 + (i))

ENTRY empty(ARGUMENTS) { KEEP(0.0f); }

ENTRY fill(ARGUMENTS) {
  EACH(i, VECTORS) {
    float4 v;
    v.x = uniform(SEED(4 * i)), v.y = uniform(SEED(4 * i + 1));
    v.z = uniform(SEED(4 * i + 2)), v.w = uniform(SEED(4 * i + 3));
    data[BLOCK * TILE + i * THREADS + THREAD] = v;
  }
  KEEP(0.0f);
}

/* Blocks past the last tile start over, so that a small working set still makes a long launch. */
ENTRY read_memory(ARGUMENTS) {
  GLOBAL const float4 *from = data + (count)((unsigned)BLOCK % (unsigned)tiles) * TILE + THREAD;
  float4 held[VECTORS];
  float sum = 0;
  EACH(i, VECTORS) held[i] = PAST_L1(from + i * THREADS);
  EACH(i, VECTORS) sum += (held[i].x + held[i].y) + (held[i].z + held[i].w);
  KEEP(sum);
}

/* From the first so many tiles to the next. */
ENTRY copy(ARGUMENTS) {
  GLOBAL float4 *from = data + BLOCK * TILE + THREAD;
  float4 held[VECTORS];
  EACH(i, VECTORS) held[i] = from[i * THREADS];
  EACH(i, VECTORS) from[tiles * TILE + i * THREADS] = held[i];
  KEEP(0.0f);
}

/* A round reads VECTORS vectors, at places that move with it. */
ENTRY read_shared(ARGUMENTS) {
  SHARED float4 tile[SHARED_VECTORS];
  for (unsigned i = THREAD; i < SHARED_VECTORS; i += THREADS) tile[i] = data[i];
  BARRIER;
  float x = 0, y = 0, z = 0, w = 0;
  for (unsigned round = 0; round < (unsigned)rounds; round++) {
    unsigned first = (THREAD + 8 * round) % (SHARED_VECTORS / 2);
    EACH(i, VECTORS) {
      float4 v = tile[first + i * (SHARED_VECTORS / 2 / VECTORS)];
      x += v.x, y += v.y, z += v.z, w += v.w;
    }
  }
  KEEP((x + y) + (z + w));
}

/* A round is one load whose address depends on the one before. out[1] lets each call go elsewhere. */
ENTRY chase(ARGUMENTS) {
  if (THREAD != 0) return;
  GLOBAL unsigned *state = (GLOBAL unsigned *)out + 1;
  GLOBAL const unsigned *words = (GLOBAL const unsigned *)data;
  unsigned at = *state, mask = (unsigned)(tiles * TILE * 4) - 1;
  for (unsigned round = 0; round < (unsigned)rounds; round++) at = at * 1664525u + words[(at >> 3) & mask] + round;
  *state = at;
  KEEP(0.0f);
}

/* A round is one dependent step on integers: a core that is awake, and does next to nothing. */
ENTRY spin(ARGUMENTS) {
  unsigned x = THREAD;
  for (unsigned round = 0; round < (unsigned)rounds; round++) x = mixed(x + round);
  KEEP((float)x);
}

/* A round is DEPTH steps of 16 chains. A step's FMAs share both factors: with three new registers
   each, they would wait for the banks of the register file, and reach three quarters of the peak. */
#define PRODUCTS(name, type, fused)                                                          \
  ENTRY name(ARGUMENTS) {                                                                    \
    type a[4], b[4], c[16], sum = 0;                                                         \
    EACH(i, 4) a[i] = uniform(SEED(i)) / (type)3, b[i] = uniform(SEED(4 + i)) / (type)3;     \
    EACH(i, 16) c[i] = uniform(SEED(8 + i));                                                 \
    for (unsigned round = 0; round < (unsigned)rounds; round++)                              \
      EACH(k, DEPTH) EACH(i, 16) c[i] = fused(a[k / 4 % 4], b[k % 4], c[i]);                 \
    EACH(i, 16) sum += c[i];                                                                 \
    KEEP(sum);                                                                               \
  }

PRODUCTS(fma_f32, float, fmaf)
#if HAS_F64
#ifdef __OPENCL_VERSION__
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
PRODUCTS(fma_f64, double, fma)
#endif

/* A round is CHAINS independent instructions of the matrix units. An operand is random bits, with
   the sign and mantissa of each of its numbers kept by `free`, and a small exponent set by `fixed`. */
#define MATRICES(name, operand, accumulator, free, fixed, instruction)                       \
  ENTRY name(ARGUMENTS) {                                                                    \
    operand a[2][4], b[CHAINS / 2][2];                                                       \
    accumulator c[CHAINS][8], sum = 0;                                                       \
    EACH(i, 8) a[i / 4][i % 4] = operand##_of(SEED(i), free, fixed);                         \
    EACH(i, CHAINS) b[i / 2][i % 2] = operand##_of(SEED(8 + i), free, fixed);                \
    EACH(i, CHAINS) EACH(j, 8) c[i][j] = 0;                                                  \
    for (unsigned round = 0; round < (unsigned)rounds; round++)                              \
      EACH(i, CHAINS) instruction(c[i], a[i % 2], b[i / 2]);                                 \
    EACH(i, CHAINS) EACH(j, 8) sum += c[i][j];                                               \
    KEEP(sum);                                                                               \
  }
#define unsigned_of(seed, free, fixed) ((mixed(seed + 1) & (free)) | (fixed))
#define double_of(seed, free, fixed) (uniform(seed) / 3.0)
