// Gauss-Seidel sweeps over nine points: each uses the new values above it and to its left.
void seidel(int steps, int n, double u[n][n]) {
    for (int t = 0; t < steps; t++)
        for (int i = 1; i <= n - 2; i++)
            for (int j = 1; j <= n - 2; j++)
                u[i][j] = (u[i - 1][j - 1] + u[i - 1][j] + u[i - 1][j + 1] + u[i][j - 1] + u[i][j] + u[i][j + 1] +
                           u[i + 1][j - 1] + u[i + 1][j] + u[i + 1][j + 1]) / 9.0;
}
