/* Each function after a line of `//>` is compared with its compiled self, with the arguments on that line. */
#include <assert.h>
#include <complex.h>
#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef double real;
typedef size_t count;
enum { WIDTH = 6, HEIGHT };
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define SWAP(a, b) do { __typeof__(a) kept = a; a = b; b = kept; } while (0)

static inline real square(real x) { return x * x; }
static int clamp(int i, int n) { if (i < 0) return 0; if (i >= n) return n - 1; return i; }

//> casts n=9 --keep-order
void casts(int n, real *x, float *f, int *k) {
    for (int i = 0; i < (n)-1; i++) {
        x[i] = (real)-i / (n)*2 + 1 / 2 + (i - 4) / 3 + (i - 4) % 3 + 0.1f + (float)x[i] * f[i] + 0x1.8p-2 + 'a' + 010;
        k[i] = (int)(x[i] * 3) + k[i] / -2 + (k[i] - 5) % (k[i + 1] + 1) + (unsigned char)(k[i] * 77) + (signed char)(i * 50);
        k[i] += (i / 2.0 <= 1) + ((double)i / n < 1) + !k[i] + (~k[i] & 5) + (k[i] >> 1) + (i << 2);
        f[i] = f[i] / 3 + (f[i] > 0.1);
    }
}

//> hashes n=20
void hashes(unsigned n, unsigned *h, double *u) {
    for (unsigned i = 0; i < n; i++) {
        unsigned s = (i + h[i]) * 2654435761u;
        s ^= s >> 15;
        h[i] = s - 7u;
        u[i] = s / 4294967296.0 + (i - 3 < 5);
    }
}

//> library n=33
void library(int n, const double *x, double y[][16]) {
    for (int i = 0; i < n; i++) {
        double v = 2 * x[i] - 1, *row = y[i];
        row[0] = tan(v) + atan(v) + asin(v) + acos(v) + sinh(v) + cosh(v) + tanh(v) + erf(v);
        row[1] = log1p(v / 2) + expm1(3 * v) + cbrt(v) + exp2(v) + log2(x[i]) + log10(x[i]) + hypot(v, 3);
        row[2] = round(9 * v) + trunc(9 * v) * 10 + ceil(9 * v) * 100 + floor(9 * v) * 1000 + lround(v * 5);
        row[3] = fmax(v, NAN) + fmin(0.25, v) + copysign(2, v) + fdim(v, 0.1) + fma(v, v, 1) + fmod(7 * v, 2);
        row[4] = pow(x[i], v) + atan2(v, x[i]) + M_PI + isnan(v) + isfinite(v) + (v < DBL_MAX) + (v < INFINITY) + abs(i - 4);
        row[5] = (int)log2(1 << i % 20) + (int)log10(1000.0 + 0 * v) + sqrtf(x[i]);
    }
}

//> counters n=11 m=4
double counters(count n, int m, const double *x, double *y, double *z) {
    count i;
    int k = 0, j;
    for (i = n; i-- > 0;) y[i] = x[n - 1 - i];
    for (i = 0, j = 10; i != n; ++i, j--) z[k++] = y[i] * j;
    for (j = 1; 2 * j + 1 < m + 7; j += 3) y[j] -= z[j - 1];
    k = m;
    while (k > 0) { k--; z[k] += z[k + 1]; }
    return (int)i + 10 * j + 100 * k;
}

//> tiles n=21 bs=4
void tiles(int n, int bs, double A[n][n], double B[n][n], double C[n][n]) {
    for (int ii = 0; ii < n; ii += 8)
        for (int kk = 0; kk < n; kk += 4)
            for (int i = ii; i < MIN(ii + 8, n); i++)
                for (int j = 0; j < n; j++) {
                    double sum = C[i][j];
                    for (int k = kk; k < kk + 4 && k < n; k++) sum += A[i][k] * B[k][j];
                    C[i][j] = sum;
                }
    for (int ii = 0; ii < n; ii += bs)
        for (int i = ii; i < MIN(ii + bs, n); i++)
            for (int j = 0; j < i; j++) SWAP(A[i][j], A[j][i]);
}

//> flattened nx=5 ny=6 nz=7 lda=9
void flattened(int nx, int ny, int nz, int lda, const real *u, real *v, real *a, real *xyz) {
    assert(lda >= nz);
    for (int i = 1; i < nx - 1; i++)
        for (int j = 1; j < ny - 1; j++)
            for (int k = 0; k < nz; k++) {
                const size_t at = ((size_t)i * ny + j) * nz + k;
                v[at] = u[at - ny * nz] + u[at + nz] + square(u[at]);
                a[j * lda + k] += v[at];
                xyz[3 * k + 1] = xyz[3 * k] - xyz[3 * k + 2];
            }
}

//> overlap_add n=6 w=5 hop=2
void overlap_add(int n, int w, int hop, const double *frames, double *out) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < w; j++) out[i * hop + j] += frames[i * w + j];
}

//> borders n=7
void borders(int n, double **in, double **out, double *ring) {
    if (n < 2 || !in) return;
    for (int i = 0; i < n; i++) {
        int left = i == 0 ? n - 1 : i - 1, right = (i + 1) % n;
        for (int j = 0; j < n; j++) out[i][j] = in[left][clamp(j - 2, n)] - in[right][clamp(j + 1, n)];
        if (i > 0) ring[i - 1] = in[i][i];
    }
}

//> pointers n=6
void pointers(int n, const double *x, double *y, double *total, double M[n][n]) {
    double *work = malloc(n * sizeof *work), (*rows)[n] = (double (*)[n])calloc(n * n, sizeof(double));
    if (work == NULL) { fprintf(stderr, "no memory\n"); exit(1); }
    memcpy(work, x, n * sizeof(double));
    memset(M, 0, sizeof(double) * n * n);
    *total = 0;
    for (int i = 0; i < n; i++) {
        rows[i][n - 1 - i] = work[i];
        *y++ = *x++ * 2;
    }
    double *all = &M[0][0];
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) *total += all[i * n + j] = rows[j][i] + j;
    free(work);
}

//> converge n=12 most=40
int converge(int n, int most, double u[n], double next[n]) {
    int step = 0;
    double change = 1;
    while (change > 2e-2 && step < most) {
        change = 0;
        for (int i = 1; i < n - 1; i++) next[i] = (u[i - 1] + u[i + 1]) / 2;
        for (int i = 1; i < n - 1; i++) { change = fmax(change, fabs(next[i] - u[i])); u[i] = next[i]; }
        step++;
    }
    return step;
}

//> search n=30 bins=5
int search(int n, int bins, const double x[n], const int32_t bin[n], double kept[n], double h[bins], bool seen[n]) {
    int count = 0, best = 0;
    for (int i = 0; i < n; i++) {
        h[bin[i]] += x[i];
        if ((seen[i] = x[i] > 0)) kept[count++] = x[i];
        if (x[i] > x[best]) best = i;
    }
    for (int i = 0; i < n; i++)
        for (int j = 0; j < i; j++)
            if (x[i] + x[j] > 1.2) return 10000 * count + 100 * best + i;
    return -1;
}

static const int cx[5] = {0, 1, -1}, cy[] = {0, 0, 0, 1, -1};
static double omega = 1.5;
double lattice[5][HEIGHT][WIDTH], streamed[5][HEIGHT][WIDTH], drift;

//> tables
void tables(void) {
    const double weight[2][3] = {{0.5, 0.125}, {1, 2, 3}};
    for (int y = 1; y < HEIGHT - 1; y++)
        for (int x = 1; x < WIDTH - 1; x++)
            for (int q = 0; q < 5; q++) {
                streamed[q][y + cy[q]][x + cx[q]] = omega * weight[q > 0][x % 3] * lattice[q][y][x];
                drift += cx[q] * lattice[q][y][x];
            }
}

//> pairs n=9
void pairs(int n, const double p[n][3], double f[n][3]) {
    for (int i = 0; i < n; i++)
        for (int j = i + 1; j < n; j++) {
            double d[3], r = 1;
            for (int k = 0; k < 3; k++) { d[k] = p[i][k] - p[j][k]; r += d[k] * d[k]; }
            for (int k = 0; k < 3; k++) { f[i][k] += d[k] / r; f[j][k] -= d[k] / r; }
        }
}

//> records n=9
void records(int n, double dt, double p[n][3], const double *v, float *z, float *w) {
    for (int i = 0; i < n; i++) {
        p[i][0] += dt * v[3 * i];
        p[i][1] += dt * v[3 * i + 1];
        p[i][2] += dt * v[3 * i + 2];
    }
    for (int i = 0; i < n; i++) {
        w[2 * i] = z[2 * i] - z[2 * i + 1];
        w[2 * i + 1] = -z[2 * i];
    }
    for (int i = 0; i < n; i++) {
        z[2 * i] = z[2 * i + 1];
        z[2 * i + 1] = 2 * z[2 * i];
    }
}

//> lasting n=5
void lasting(int n, double x[n]) {
    double *kept = NULL;
    for (int t = 0; t < 3; t++) {
        if (t == 0) kept = calloc(n, sizeof(double));
        for (int i = 0; i < n; i++) x[i] = kept[i] += x[i];
    }
    free(kept);
}

//> waves n=8
double waves(int n, const double complex z[n], double complex w[n]) {
    double complex total = 0;
    for (int i = 0; i < n; i++) { w[i] = conj(z[i]) * cexp(I * i) / (2 + z[i]); total += w[i]; }
    return cabs(total) + cimag(total);
}

//> names for_=5 size=3
void names(int for_, int size, double *in, double *let, double *var, double inf, double *sum, double where) {
    for (int or = 0; or < for_; or++) {
        double kernel = in[or] * inf, not = kernel - where, max = -INFINITY;
        for (int and = 0; and < size; and++) if (sum[and] * not > max) max = sum[and] * not;
        let[or] = var[or] = not * kernel + max;
    }
}

//> lying n=50
void lying(int n, double *x) {
#pragma omp parallel for simd
    for (int i = 1; i < n; i++) x[i] = x[i - 1] / 2 + x[i];
}

int undefined_elsewhere(void);
int main(void) { return puts("never run"), undefined_elsewhere(); }
