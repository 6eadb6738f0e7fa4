// A = L U without pivoting, row by row and in place.
void doolittle(int n, double A[n][n]) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            double rest = A[i][j];
            for (int k = 0; k < (j < i ? j : i); k++)
                rest -= A[i][k] * A[k][j];
            A[i][j] = j < i ? rest / A[j][j] : rest;
        }
}
