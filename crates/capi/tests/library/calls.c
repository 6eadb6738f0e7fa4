/* Arguments: their layouts, their types and their faults. */
#include "checks.h"

#include <pthread.h>

static const char AXPY[] = "kernel axpy(a: f64[], x: f64[N], y: inout f64[N]) {\n  y += a * x\n}";

static void errors(void) {
  rhocast_kernel *kernel = compile(AXPY, NULL), *other = kernel;
  FAILS(rhocast_compile(NULL, NULL, &other), INPUT, "text is a null pointer");
  EXPECT(other == NULL);
  FAILS(rhocast_compile("dot", NULL, NULL), INPUT, "place for the kernel is a null pointer");
  FAILS(rhocast_compile("do\xfft", NULL, &other), INPUT, "not UTF-8, after 2 bytes");
  FAILS(rhocast_compile("matmull", NULL, &other), INPUT, "did you mean `matmul`");
  FAILS(rhocast_compile("kernel k(x: f64[3]) -> y: f64[3] {\n y[i] = x[i+1]\n}", "", &other), INPUT, "x[i+1]");
  FAILS(rhocast_compile("dot", "M=3", &other), INPUT, "dot has no size `M`");
  FAILS(rhocast_compile("dot", "N=many", &other), INPUT, "N=many: ");
  FAILS(rhocast_compile("dot", "--thread 2", &other), INPUT, "the options are --dtype, --threads");
  FAILS(rhocast_compile("dot", "--threads", &other), INPUT, "--threads needs a value");
  FAILS(rhocast_compile("dot", "--threads=0", &other), INPUT, "from 1 to 4096");
  FAILS(rhocast_compile("dot", "--cold=yes", &other), INPUT, "--cold takes no value");
  FAILS(rhocast_compile("dot", "--machine 'a b", &other), INPUT, "quote");
  FAILS(rhocast_compile("dot", "--dtype f65", &other), TYPE, "`f65` is not an element type");
  FAILS(rhocast_compile("dot", "--device cuda:4000", &other), ENVIRONMENT, "");

  double x[8] = {0}, y[8] = {0};
  const rhocast_arg a = rhocast_real(2), in = vector(x, 4, 1), out = vector(y, 4, 1);
  FAILS(CALL(NULL, a, in, out), INPUT, "the kernel is a null pointer");
  FAILS(rhocast_call(kernel, 3, NULL), INPUT, "arguments is a null pointer");
  FAILS(rhocast_call(kernel, -1, &a), INPUT, "negative");
  FAILS(rhocast_predict(kernel, LIST(a, in, out), NULL), INPUT, "prediction is a null pointer");
  FAILS(CALL(kernel, a, in), INPUT, "axpy takes 3 arguments (a, x, y), but was given 2");
  FAILS(CALL(kernel, a, in, out, out), INPUT, "but was given 4");
  FAILS(CALL(kernel, a, vector(NULL, 4, 1), out), INPUT, "the argument x: its data is a null pointer");
  FAILS(CALL(kernel, a, vector(x, -4, 1), out), INPUT, "negative extent");
  FAILS(CALL(kernel, a, vector(x, 5, 1), out), INPUT, "size `N` has two values");
  FAILS(CALL(kernel, a, vector(x, 4, INT64_MAX / 8), out), INPUT, "past all memory");
  FAILS(CALL(kernel, a, vector(x, INT64_MAX, 0), out), INPUT, "past all memory");
  FAILS(CALL(kernel, a, rhocast_matrix(RHOCAST_F64, x, 2, 2, 2), out), INPUT, "`x`");
  FAILS(CALL(kernel, a, rhocast_dense(RHOCAST_F64, x, 9, NULL), out), INPUT, "its rank is 9");
  FAILS(CALL(kernel, a, rhocast_vector(77, x, 4, 1), out), TYPE, "its type is 77");
  FAILS(CALL(kernel, a, rhocast_vector(RHOCAST_F32, x, 4, 1), out), TYPE, "holds f32, but `x` is f64");
  FAILS(CALL(kernel, a, in, a), INPUT, "the argument y: it is written, and cannot be passed by value");
  FAILS(CALL(kernel, a, vector(y + 3, 4, 1), out), INPUT, "y is written, and overlaps x");
  FAILS(CALL(kernel, a, in, vector(y, 4, 0)), INPUT, "some of its elements overlap");
  rhocast_free(kernel), rhocast_free(NULL);

  kernel = compile("kernel pick(x: f64[4], at: i32[], more: 0..=2) -> y: f64[2] {\n y[i] = x[at] + more\n}", NULL);
  const rhocast_arg one = rhocast_integer(1), two = vector(y, 2, 2);
  FAILS(CALL(kernel, in, one, out, one), INPUT, "y is f64[2], but the array given is f64[4]");
  FAILS(CALL(kernel, in, one, rhocast_vector(RHOCAST_I64, y, 2, 1), one), TYPE, "given is i64[2]");
  FAILS(CALL(kernel, in, one, two), INPUT, "the run-time integer more: it has no value");
  FAILS(CALL(kernel, in, one, two, a), TYPE, "more: it must be an integer");
  FAILS(CALL(kernel, in, one, two, rhocast_integer(3)), INPUT, "more=3 is outside");
  FAILS(CALL(kernel, in, a, two, one), TYPE, "at: it is i32");
  FAILS(CALL(kernel, in, rhocast_integer(1ll << 31), two, one), INPUT, "out of the range of i32");
  FAILS(CALL(kernel, in, rhocast_integer(4), two, one), INDEX, "4");
  for (int i = 0; i < 8; i++) EXPECT(y[i] == 0);
  x[1] = 5;
  EXPECT(CALL(kernel, in, one, two, rhocast_integer(2)) == RHOCAST_OK && y[0] == 7 && y[1] == 0 && y[2] == 7);

  /* Subscripts that are not dense are copied, and no machine has room for these. */
  kernel = compile("kernel gather(x: f64[4], at: i64[N]) -> y: f64[] {\n y = sum(n: x[at[n]])\n}", NULL);
  int64_t at[] = {1, 9, 1, 9, 0};
  const rhocast_arg sum = rhocast_dense(RHOCAST_F64, y, 0, NULL);
  EXPECT(CALL(kernel, in, rhocast_vector(RHOCAST_I64, at, 3, 2), sum) == RHOCAST_OK && y[0] == 10);
  FAILS(CALL(kernel, in, rhocast_vector(RHOCAST_I64, at, 1ll << 46, 0), sum), MEMORY, "");
}

static void *fail_otherwise(void *unused) {
  EXPECT(!*rhocast_message());
  FAILS(rhocast_call(NULL, 0, NULL), INPUT, "null pointer");
  return unused;
}

static void messages(void) {
  rhocast_kernel *kernel;
  pthread_t thread;
  FAILS(rhocast_compile("matmull", NULL, &kernel), INPUT, "matmull");
  const char *message = rhocast_message();
  EXPECT(!pthread_create(&thread, NULL, fail_otherwise, NULL) && !pthread_join(thread, NULL));
  rhocast_free(compile("dot", NULL));
  EXPECT(message == rhocast_message() && strstr(message, "matmull"));
}

static int draw(int below) { return (int)(random() % below); }

static char *element(const rhocast_arg *array, int i, int j) {
  return (char *)array->data + i * array->strides[0] + j * array->strides[1];
}

static double value(const rhocast_arg *array, int i, int j) {
  double value;
  return memcpy(&value, element(array, i, j), sizeof value), value;
}

/* Random strides in one block of memory: gaps, reversed, broadcast, interleaved and unaligned. A call is
   refused just where a written byte is also another element's. Otherwise only the result's bytes change. */
static void layouts(void) {
  enum { ROWS = 3, COLUMNS = 5, BYTES = 4096, CASES = 300 };
  static _Alignas(8) char memory[BYTES], expected[BYTES];
  rhocast_kernel *kernel = compile("kernel k(x: f64[3,5], y: inout f64[3,5]) {\n y[i,j] += 2 * x[i,j] + j\n}", NULL);
  int refused = 0;
  for (int round = 0; round < CASES; round++) {
    rhocast_arg args[2];
    const int unit = round % 3 ? 8 : 4;
    for (int a = 0; a < 2; a++) {
      args[a] = rhocast_matrix(RHOCAST_F64, memory + BYTES / 2 + unit * (draw(81) - 40), ROWS, COLUMNS, COLUMNS);
      if (draw(4)) args[a].strides[0] = unit * (draw(41) - 20), args[a].strides[1] = unit * (draw(13) - 6);
    }
    /* Each half of any element is the high half of a modest number. */
    for (int at = 0; at < BYTES; at += 4) memcpy(memory + at, &(int32_t){0x40000000 + draw(1 << 22)}, 4);
    memcpy(expected, memory, BYTES);
    int overlaps = 0;
    for (int n = 0; n < ROWS * COLUMNS; n++)
      for (int m = 0; m < ROWS * COLUMNS; m++) {
        const char *written = element(&args[1], n / COLUMNS, n % COLUMNS);
        for (int a = 0; a < 2; a++)
          overlaps |= (a == 0 || m != n) && labs(element(&args[a], m / COLUMNS, m % COLUMNS) - written) < 8;
      }
    for (int i = 0; i < ROWS && !overlaps; i++)
      for (int j = 0; j < COLUMNS; j++) {
        const double sum = value(&args[1], i, j) + (2 * value(&args[0], i, j) + j);
        memcpy(expected + (element(&args[1], i, j) - memory), &sum, sizeof sum);
      }
    if (overlaps) FAILS(rhocast_call(kernel, 2, args), INPUT, "overlap");
    else EXPECT(rhocast_call(kernel, 2, args) == RHOCAST_OK);
    EXPECT(!memcmp(memory, expected, BYTES));
    refused += overlaps;
  }
  EXPECT(refused > CASES / 5 && refused < CASES * 4 / 5);
}

/* One kernel serves many sizes, and each way of naming a kernel works. */
static void kernels(void) {
  double x[40], y[40];
  rhocast_kernel *kernel = compile(AXPY, NULL);
  for (int round = 0; round < 2 * 20; round++) {
    const int n = round % 20;
    for (int i = 0; i < 40; i++) x[i] = i, y[i] = 1;
    EXPECT(CALL(kernel, rhocast_integer(3), vector(n ? x : NULL, n, 1), vector(y, n, 1)) == RHOCAST_OK);
    for (int i = 0; i < 40; i++) EXPECT(y[i] == (i < n ? 1 + 3 * i : 1));
  }
  const rhocast_arg sum = rhocast_dense(RHOCAST_F64, y, 0, NULL);
  EXPECT(CALL(compile("dot", "N=4 --dtype f64"), vector(x, 4, 1), vector(x + 3, 4, -1), sum) == RHOCAST_OK && y[0] == 4);
  EXPECT(CALL(compile("prefix.moa", "n=4"), vector(x, 40, 1), sum) == RHOCAST_OK && y[0] == 6);
  EXPECT(CALL(compile("prefix.moa", "n=4"), vector(x, 40, 1), sum, rhocast_integer(5)) == RHOCAST_OK && y[0] == 10);
  float narrow[] = {1, 2, 0, 0};
  const rhocast_arg from = rhocast_vector(RHOCAST_F32, narrow, 2, 1), to = rhocast_vector(RHOCAST_F32, narrow + 2, 2, 1);
  EXPECT(CALL(compile(",i->i", NULL), rhocast_real(0.5), from, to) == RHOCAST_OK && narrow[2] == 0.5f && narrow[3] == 1);
}

static void predictions(void) {
  rhocast_prediction p = predict(compile("dot", "N=1e6 --threads 1")), other;
  EXPECT(0 < p.time_low_s && p.time_low_s < p.time_s && p.time_s < p.time_high_s);
  EXPECT(p.flops == 2e6 && p.memory_bytes >= 8000004 && p.memory_bytes < 9000000 && p.fits == 1 && p.threads == 1);
  EXPECT(p.power_w == -1 && p.energy_j == -1);
  p = predict(compile("dot", "N=1e10 --set 'power=50 W'"));
  EXPECT(p.fits == 0 && p.power_w == 50 && p.energy_j == 50 * p.time_s);

  double x[40], y;
  const rhocast_arg in = vector(x, 40, 1), out = rhocast_dense(RHOCAST_F64, &y, 0, NULL);
  rhocast_kernel *kernel = compile("prefix.moa", NULL);
  EXPECT(rhocast_predict(kernel, LIST(in, out, rhocast_integer(7)), &other) == RHOCAST_OK);
  EXPECT(other.flops == 7 && predict(kernel).flops == 40);

  kernel = compile("dot", "N=40 --dtype f64 --machine h100");
  EXPECT(predict(kernel).time_s > 0);
  FAILS(CALL(kernel, in, in, out), INPUT, "h100");
}

int main(int argc, char **argv) {
  EXPECT(argc == 2);
  CHECK(errors);
  CHECK(messages);
  CHECK(layouts);
  CHECK(kernels);
  CHECK(predictions);
  return 2;
}
