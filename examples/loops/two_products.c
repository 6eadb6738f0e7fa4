// E = (A B) C on flattened arrays, through a work array.
#define AT(matrix, row, column) matrix[(row) * n + (column)]

static void multiply(int n, const double *left, const double *right, double *product) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            double total = 0.0;
            for (int k = 0; k < n; k++)
                total += AT(left, i, k) * AT(right, k, j);
            AT(product, i, j) = total;
        }
}

void two_products(int n, const double *A, const double *B, const double *C, double *work, double *E) {
    multiply(n, A, B, work);
    multiply(n, work, C, E);
}
