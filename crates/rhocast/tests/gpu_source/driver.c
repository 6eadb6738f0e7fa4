
/* Follows an emitted file. It calls the kernel once, with the arguments as its integers, on the
   arrays in standard input, and prints them all again. */
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **words) {
  void *arrays[rc_pointers];
  long long integers[rc_integer_count + 1];
  for (int i = 1; i < count; i++) integers[i - 1] = atoll(words[i]);
  for (int p = 0; p < rc_pointers - 1; p++) {
    arrays[p] = malloc(rc_memories[p].bytes + 1);
    if (fread(arrays[p], 1, rc_memories[p].bytes, stdin) != rc_memories[p].bytes) return 2;
  }
  if (rc_call(arrays, integers, 1, 0)) return fputs(rc_fault ? rc_fault : rc_cause(), stderr), 1;
  for (int p = 0; p < rc_pointers - 1; p++) fwrite(arrays[p], 1, rc_memories[p].bytes, stdout);
  return 0;
}
