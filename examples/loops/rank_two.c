// A gains two outer products, and then multiplies a vector from each side.
void rank_two(int n, double A[n][n], double u[n], double v[n], double p[n], double q[n], double y[n], double x[n], double w[n]) {
    int i, j;
    for (i = 0; i < n; i++)
        for (j = 0; j < n; j++)
            A[i][j] = A[i][j] + u[i] * v[j] + p[i] * q[j];
    for (i = 0; i < n; i++)
        for (j = 0; j < n; j++)
            x[i] = x[i] + A[j][i] * y[j];
    for (i = 0; i < n; i++)
        for (j = 0; j < n; j++)
            w[i] = w[i] + A[i][j] * x[j];
}
