/* librhocast: compile an array kernel at run time, predict its cost, and call it.
   The manual is docs/library.md in rhocast's repository. */
#ifndef RHOCAST_H
#define RHOCAST_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What a function returns. rhocast_message() then tells the cause. */
enum {
  RHOCAST_OK = 0,
  RHOCAST_ERROR_INPUT = 1,       /* the kernel, an option or an argument is not valid */
  RHOCAST_ERROR_TYPE = 2,        /* an element type is not the kernel's */
  RHOCAST_ERROR_INDEX = 3,       /* a subscript or a bound in the data is out of range */
  RHOCAST_ERROR_MEMORY = 4,      /* memory has run out */
  RHOCAST_ERROR_ENVIRONMENT = 5, /* something is missing, such as a device */
  RHOCAST_ERROR_INTERNAL = 6     /* a bug in rhocast */
};

/* Element types, whose low byte is their size. The last two mark numbers that are passed by value. */
enum {
  RHOCAST_F64 = 0x108, RHOCAST_F32 = 0x104, RHOCAST_F16 = 0x102, RHOCAST_F8 = 0x101, RHOCAST_BF16 = 0x202,
  RHOCAST_I64 = 0x308, RHOCAST_I32 = 0x304, RHOCAST_I8 = 0x301, RHOCAST_U8 = 0x401, RHOCAST_BOOL = 0x501,
  RHOCAST_C128 = 0x610, RHOCAST_C64 = 0x608,
  RHOCAST_REAL = 0x700, RHOCAST_INTEGER = 0x800
};

enum { RHOCAST_MAX_RANK = 8 };

/* An argument. Element [i,j,...] lies i * strides[0] + j * strides[1] + ... BYTES after data. */
typedef struct rhocast_arg {
  void *data;
  int32_t type, rank;
  int64_t shape[RHOCAST_MAX_RANK], strides[RHOCAST_MAX_RANK];
  double real;
  int64_t integer;
} rhocast_arg;

/* The cost of one call. What is not known is -1. */
typedef struct rhocast_prediction {
  double time_s, time_low_s, time_high_s; /* the time, and its 90% interval */
  double power_w, energy_j, flops;
  int64_t memory_bytes;  /* of all arrays and scratch */
  int32_t fits, threads; /* whether the machine has that memory, and the threads used */
} rhocast_prediction;

/* Any number of threads may use a kernel at once. */
typedef struct rhocast_kernel rhocast_kernel;

/* `text` is a built-in's name, a file's path, source text or an einsum. `options` are null, or as on
   the command line: "N=1000 --dtype f64". Sizes that they lack are read off the arguments of each
   call. After an error, *kernel is null. */
int rhocast_compile(const char *text, const char *options, rhocast_kernel **kernel);
/* The arguments are the kernel's arrays, then its results, and then its run-time integers. */
int rhocast_call(const rhocast_kernel *kernel, int count, const rhocast_arg *args);
/* Runs nothing. With a count of 0, it is for dense arrays at the sizes of the options. */
int rhocast_predict(const rhocast_kernel *kernel, int count, const rhocast_arg *args, rhocast_prediction *prediction);
/* The kernel may be null. */
void rhocast_free(rhocast_kernel *kernel);
/* This thread's last error, in UTF-8. The text lasts until its next one. */
const char *rhocast_message(void);

/* A dense, row-major array. With rank 0 it is one element, and shape may be null. */
static inline rhocast_arg rhocast_dense(int type, const void *data, int rank, const int64_t *shape) {
  rhocast_arg arg = {(void *)(uintptr_t)data, type, rank, {0}, {0}, 0, 0};
  uint64_t stride = (uint64_t)(type & 0xff);
  for (int d = rank <= RHOCAST_MAX_RANK ? rank : 0; d-- > 0;) {
    arg.shape[d] = shape ? shape[d] : -1;
    arg.strides[d] = (int64_t)stride;
    stride *= (uint64_t)arg.shape[d];
  }
  return arg;
}

/* Elements that lie `step` elements apart. */
static inline rhocast_arg rhocast_vector(int type, const void *data, int64_t length, int64_t step) {
  rhocast_arg arg = rhocast_dense(type, data, 1, &length);
  arg.strides[0] *= step;
  return arg;
}

/* Rows that start `pitch` elements apart. */
static inline rhocast_arg rhocast_matrix(int type, const void *data, int64_t rows, int64_t columns, int64_t pitch) {
  const int64_t shape[2] = {rows, columns};
  rhocast_arg arg = rhocast_dense(type, data, 2, shape);
  arg.strides[0] = pitch * arg.strides[1];
  return arg;
}

/* A scalar that is only read, rounded to the kernel's f64 or f32. */
static inline rhocast_arg rhocast_real(double value) {
  rhocast_arg arg = {0, RHOCAST_REAL, 0, {0}, {0}, value, 0};
  return arg;
}

/* A run-time integer, or an integer scalar that is only read. */
static inline rhocast_arg rhocast_integer(int64_t value) {
  rhocast_arg arg = {0, RHOCAST_INTEGER, 0, {0}, {0}, 0, value};
  return arg;
}

#ifdef __cplusplus
}
#endif
#endif
