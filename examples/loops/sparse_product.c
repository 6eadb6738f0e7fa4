// y = A x, for a matrix in compressed rows.
void sparse_product(int n, int entries, const int start[n + 1], const int column[entries], const double value[entries],
                    const double x[n], double y[restrict n]) {
    for (int row = 0; row < n; row++) {
        double total = 0;
        for (int p = start[row]; p < start[row + 1]; p++)
            total += value[p] * x[column[p]];
        y[row] = total;
    }
}
