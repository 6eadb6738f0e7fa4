// Jacobi sweeps between two grids whose borders are fixed.
void jacobi(int steps, int n, double even[n][n], double odd[n][n]) {
    for (int t = 0; t < steps; t++) {
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                odd[i][j] = 0.25 * (even[i - 1][j] + even[i + 1][j] + even[i][j - 1] + even[i][j + 1]);
        for (int i = 1; i < n - 1; i++)
            for (int j = 1; j < n - 1; j++)
                even[i][j] = 0.25 * (odd[i - 1][j] + odd[i + 1][j] + odd[i][j - 1] + odd[i][j + 1]);
    }
}
