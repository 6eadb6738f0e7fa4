// B = U B in place, where U is upper triangular with ones on its diagonal.
void triangular_product(int m, int n, double U[m][m], double B[m][n]) {
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++)
            for (int k = i + 1; k < m; k++)
                B[i][j] += U[i][k] * B[k][j];
}
