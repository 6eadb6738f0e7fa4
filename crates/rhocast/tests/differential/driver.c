
/* Runs the module above once. Standard input has the sizes and then the arrays; the arrays go to
   standard output afterwards, and then the status if there is one.
   Each array ends where its heap block ends, for the sanitizer. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int64_t driver_next(void) {
  int64_t value;
  if (fread(&value, sizeof value, 1, stdin) != 1) exit(2);
  return value;
}

int main(void) {
  enum { MOST = 256, MOST_PHASES = 4096 };
  static int64_t integers[MOST];
  static size_t bytes[MOST];
  static void *blocks[MOST], *arrays[MOST], *scratch;

  int64_t count = driver_next();
  for (int64_t at = 0; at < count; at++) integers[at] = driver_next();
  count = driver_next();
  for (int64_t at = 0; at < count; at++) {
    size_t misalignment = (size_t)driver_next();
    bytes[at] = (size_t)driver_next();
    blocks[at] = malloc(misalignment + bytes[at]);
    arrays[at] = (char *)blocks[at] + misalignment;
    if (fread(arrays[at], 1, bytes[at], stdin) != bytes[at]) return 2;
  }
  size_t scratch_bytes = (size_t)driver_next();
  if (scratch_bytes) {
    if (posix_memalign(&scratch, 4096, scratch_bytes)) return 2;
    memset(scratch, 0xff, scratch_bytes);
  }

  static int64_t workers[MOST_PHASES];
  int64_t jumps = driver_next(), phases = driver_next();
  if (phases > MOST_PHASES) return 2;
  for (int64_t phase = 0; phase < phases; phase++) workers[phase] = driver_next();

  int64_t unused[4], *status = jumps ? scratch : unused;
  memset(status, 0, sizeof unused);
  for (int64_t phase = 0; phase < phases && !status[1]; phase = status[0]) {
    status[0] = phase + 1;
    /* The interpreter takes the workers upwards, so take them downwards. */
    for (int64_t worker = workers[phase] - 1; worker >= 0; worker--)
      rhocast_phase((int32_t)phase, (int32_t)worker, arrays, integers, scratch);
  }

  for (int64_t at = 0; at < count; at++) fwrite(arrays[at], 1, bytes[at], stdout);
  if (jumps) fwrite(status, 1, sizeof unused, stdout);
  return 0;
}
