// One step of a wave equation, of eighth order in space, on arrays of the file.
#ifndef N
#define N 200
#endif
#define RING(r) (V[k][j][i + r] + V[k][j][i - r] + V[k][j + r][i] + V[k][j - r][i] + V[k + r][j][i] + V[k - r][j][i])

static const float weight[5] = {-8.54f, 1.6f, -0.2f, 0.0254f, -0.0018f};
float U[N][N][N], V[N][N][N], speed[N][N][N];

void long_range(void) {
    for (int k = 4; k < N - 4; k++)
        for (int j = 4; j < N - 4; j++)
            for (int i = 4; i < N - 4; i++) {
                float laplacian = weight[0] * V[k][j][i] + weight[1] * RING(1) + weight[2] * RING(2) +
                                  weight[3] * RING(3) + weight[4] * RING(4);
                U[k][j][i] = 2.f * V[k][j][i] - U[k][j][i] + speed[k][j][i] * laplacian;
            }
}
