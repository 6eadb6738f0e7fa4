// A recursive filter of second order along each row, forwards and then backwards.
#include <math.h>

void smooth_rows(int h, int w, float width, const float image[h][w], float smooth[h][w]) {
    float pole = expf(-1.0f - fabsf(width)), gain = (1 - pole) * (1 - pole);
    float last, earlier;
    for (int y = 0; y < h; y++) {
        last = earlier = 0;
        for (int x = 0; x < w; x++) {
            smooth[y][x] = gain * image[y][x] + 2 * pole * last - pole * pole * earlier;
            earlier = last;
            last = smooth[y][x];
        }
        last = earlier = 0;
        for (int x = w - 1; x >= 0; x--) {
            smooth[y][x] = gain * smooth[y][x] + 2 * pole * last - pole * pole * earlier;
            earlier = last;
            last = smooth[y][x];
        }
    }
}
