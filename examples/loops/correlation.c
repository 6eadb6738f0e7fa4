// The correlations of the columns of X, which ends standardized.
#include <math.h>

void correlation(int n, int m, double X[n][m], double R[m][m]) {
    double mean[m], spread[m];
    for (int j = 0; j < m; j++) {
        mean[j] = spread[j] = 0;
        for (int i = 0; i < n; i++)
            mean[j] += X[i][j];
        mean[j] /= n;
        for (int i = 0; i < n; i++)
            spread[j] += (X[i][j] - mean[j]) * (X[i][j] - mean[j]);
        spread[j] = sqrt(spread[j]);
        if (spread[j] < 1e-9)
            spread[j] = 1;
    }
    for (int i = 0; i < n; i++)
        for (int j = 0; j < m; j++)
            X[i][j] = (X[i][j] - mean[j]) / spread[j];
    for (int a = 0; a < m; a++)
        for (int b = a; b < m; b++) {
            R[a][b] = 0;
            for (int i = 0; i < n; i++)
                R[a][b] += X[i][a] * X[i][b];
            R[b][a] = R[a][b];
        }
}
