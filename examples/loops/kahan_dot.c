// A dot product with Kahan's compensation, which must stay in order.
#include <stddef.h>

double kahan_dot(size_t n, const double *a, const double *b) {
    double total = 0, lost = 0;
    for (size_t i = 0; i < n; ++i) {
        double term = a[i] * b[i] - lost;
        double next = total + term;
        lost = (next - total) - term;
        total = next;
    }
    return total;
}
