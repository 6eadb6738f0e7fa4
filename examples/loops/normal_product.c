// y = A' (A x), in one pass over A.
void normal_product(int m, int n, double A[m][n], double x[n], double y[n]) {
    for (int j = 0; j < n; j++)
        y[j] = 0;
    for (int i = 0; i < m; i++) {
        double along = 0;
        for (int j = 0; j < n; j++)
            along += A[i][j] * x[j];
        for (int j = 0; j < n; j++)
            y[j] += A[i][j] * along;
    }
}
