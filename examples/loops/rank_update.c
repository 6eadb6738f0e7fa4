// The lower triangle of C = alpha A A' + beta C.
void rank_update(int n, int m, double alpha, double beta, double C[n][n], double A[n][m]) {
    for (int row = 0; row < n; row++) {
        for (int column = 0; column <= row; column++)
            C[row][column] *= beta;
        for (int k = 0; k < m; k++)
            for (int column = 0; column <= row; column++)
                C[row][column] += alpha * A[row][k] * A[column][k];
    }
}
