// C = alpha A B + beta C.
void gemm(int m, int n, int l, double alpha, double beta, double C[m][n], double A[m][l], double B[l][n]) {
    for (int i = 0; i < m; i++) {
        for (int j = 0; j < n; j++)
            C[i][j] *= beta;
        for (int k = 0; k < l; k++)
            for (int j = 0; j < n; j++)
                C[i][j] += alpha * A[i][k] * B[k][j];
    }
}
