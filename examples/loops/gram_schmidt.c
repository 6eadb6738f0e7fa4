// A = Q R by the modified Gram-Schmidt process. A is used up.
#include <math.h>

void gram_schmidt(int m, int n, double A[m][n], double Q[m][n], double R[n][n]) {
    for (int k = 0; k < n; k++) {
        double square = 0;
        for (int i = 0; i < m; i++)
            square += A[i][k] * A[i][k];
        R[k][k] = sqrt(square);
        for (int i = 0; i < m; i++)
            Q[i][k] = A[i][k] / R[k][k];
        for (int j = k + 1; j < n; j++) {
            R[k][j] = 0;
            for (int i = 0; i < m; i++)
                R[k][j] += Q[i][k] * A[i][j];
            for (int i = 0; i < m; i++)
                A[i][j] -= Q[i][k] * R[k][j];
        }
    }
}
