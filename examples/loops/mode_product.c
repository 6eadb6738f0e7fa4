// Each fibre of a tensor is multiplied by a matrix, in place, through one row of scratch.
void mode_product(int l, int m, int n, double T[l][m][n], double M[n][n], double fibre[n]) {
    for (int a = 0; a < l; a++)
        for (int b = 0; b < m; b++) {
            for (int c = 0; c < n; c++) {
                fibre[c] = 0;
                for (int d = 0; d < n; d++)
                    fibre[c] += T[a][b][d] * M[d][c];
            }
            for (int c = 0; c < n; c++)
                T[a][b][c] = fibre[c];
        }
}
