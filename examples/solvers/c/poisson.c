/* Solves -(u_xx + u_yy) = f on the unit square, with u = 0 on its edge, by conjugate gradients.

   usage: poisson NX NY    the interior points along each side */
#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <rhocast.h>

/* One iteration. cx and cy are 1 / dx^2 and 1 / dy^2, and rr is the squared norm of the residual r. */
static const char iteration[] =
    "kernel iterate(u: inout f64[NY,NX], r: inout f64[NY,NX], p: inout f64[NY,NX], rr: inout f64[],\n"
    "               cx: f64[], cy: f64[]) {\n"
    "  let q[j < NY, i < NX] = (cx * (2 * p[j,i] - (p[j,i-1] else 0) - (p[j,i+1] else 0))\n"
    "                         + cy * (2 * p[j,i] - (p[j-1,i] else 0) - (p[j+1,i] else 0)))\n"
    "  let alpha = rr / sum(j, i: p[j,i] * q[j,i])\n"
    "  u += alpha * p\n"
    "  r -= alpha * q\n"
    "  let next = sum(j, i: r[j,i] * r[j,i])\n"
    "  p = r + next / rr * p\n"
    "  rr = next\n"
    "}\n";

/* The solution is bump(x) * bump(y), and bend is minus the second derivative of bump. */
static double bump(double x) { return x * (1 - x) * exp(x); }
static double bend(double x) { return x * (x + 3) * exp(x); }

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void check(int code) {
  if (code == RHOCAST_OK) return;
  fprintf(stderr, "poisson: %s\n", rhocast_message());
  exit(1);
}

static long points(const char *word) {
  char *end;
  const long count = strtol(word, &end, 10);
  return *end || count > 1000000 ? 0 : count;
}

int main(int argc, char **argv) {
  const long nx = argc == 3 ? points(argv[1]) : 0, ny = argc == 3 ? points(argv[2]) : 0;
  if (nx < 1 || ny < 1) return fputs("usage: poisson NX NY, each from 1 to 1000000\n", stderr), 2;
  const double dx = 1.0 / (nx + 1), dy = 1.0 / (ny + 1);

  /* u holds its edge too, so the kernel gets rows with gaps between them. */
  const long pitch = nx + 2;
  double *u = calloc(pitch * (ny + 2), sizeof *u), *interior = u ? u + pitch + 1 : NULL;
  double *r = malloc(nx * ny * sizeof *r), *p = malloc(nx * ny * sizeof *p), rr = 0;
  if (!u || !r || !p) return fputs("poisson: out of memory\n", stderr), 1;
  for (long j = 0; j < ny; j++)
    for (long i = 0; i < nx; i++) {
      const double x = (i + 1) * dx, y = (j + 1) * dy, f = bend(x) * bump(y) + bump(x) * bend(y);
      p[j * nx + i] = r[j * nx + i] = f;
      rr += f * f;
    }

  /* The kernel reads NX and NY off the arrays. */
  const rhocast_arg args[] = {
      rhocast_matrix(RHOCAST_F64, interior, ny, nx, pitch),
      rhocast_matrix(RHOCAST_F64, r, ny, nx, nx),
      rhocast_matrix(RHOCAST_F64, p, ny, nx, nx),
      rhocast_dense(RHOCAST_F64, &rr, 0, NULL),
      rhocast_real(1 / (dx * dx)),
      rhocast_real(1 / (dy * dy)),
  };
  const int count = sizeof args / sizeof *args;
  rhocast_kernel *kernel;
  rhocast_prediction predicted;
  check(rhocast_compile(iteration, NULL, &kernel));
  check(rhocast_predict(kernel, count, args, &predicted));

  /* The first call makes the code for these arrays, so it is not timed. */
  const double goal = 1e-20 * rr;
  check(rhocast_call(kernel, count, args));
  long timed = 0;
  const double start = now();
  for (; rr > goal && timed < 100 * (nx + ny); timed++) check(rhocast_call(kernel, count, args));
  const double seconds = now() - start;

  double error = 0;
  for (long j = 0; j < ny + 2; j++)
    for (long i = 0; i < pitch; i++) error = fmax(error, fabs(u[j * pitch + i] - bump(i * dx) * bump(j * dy)));
  printf("grid:      %ld by %ld, %ld iterations, threads: %d\n", nx, ny, timed + 1, (int)predicted.threads);
  printf("predicted: %.3e s an iteration (%.3e to %.3e)\n", predicted.time_s, predicted.time_low_s, predicted.time_high_s);
  if (timed) printf("measured:  %.3e s an iteration\n", seconds / timed);
  printf("error:     %.3e\n", error);

  rhocast_free(kernel);
  free(u), free(r), free(p);
  return rr <= goal ? 0 : (fputs("poisson: it did not converge\n", stderr), 1);
}
