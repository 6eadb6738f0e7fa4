// Solves U x = b from the last row upwards.
void back_substitution(int n, double U[n][n], double b[n], double x[n]) {
    for (int i = n - 1; i >= 0; i--) {
        double rest = b[i];
        for (int j = i + 1; j < n; j++)
            rest -= U[i][j] * x[j];
        x[i] = rest / U[i][i];
    }
}
