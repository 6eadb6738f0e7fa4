#include <rhocast.h>

#include <stdio.h>

int main() {
  const float x[] = {1, 2, 3}, y[] = {4, 5, 6};
  float sum = 0;
  const rhocast_arg args[] = {rhocast_vector(RHOCAST_F32, x, 3, 1), rhocast_vector(RHOCAST_F32, y, 3, 1),
                              rhocast_dense(RHOCAST_F32, &sum, 0, nullptr)};
  rhocast_kernel *kernel;
  if (rhocast_compile("dot", nullptr, &kernel) || rhocast_call(kernel, 3, args)) return puts(rhocast_message()), 1;
  printf("%g\n", sum);
}
