/* The program around a kernel, for Linux on AArch64 or RISC-V. It needs no C library.

   It writes the bytes of a vector register. Then, until its input ends, it reads a number of calls,
   the integers and every array, and writes the nanoseconds of those calls, the record of a check
   that has failed, and the written arrays. */

/* Both processors number their system calls alike. */
enum { guest_read = 63, guest_write = 64, guest_exit = 94, guest_clock = 113, guest_mmap = 222 };
enum { guest_no_memory = 12 }; /* an exit status */

#if defined(__aarch64__)
#define GUEST_ARGUMENT(n) "x" #n
#define GUEST_NUMBER "x8"
#define GUEST_TRAP "svc 0"
#else
#define GUEST_ARGUMENT(n) "a" #n
#define GUEST_NUMBER "a7"
#define GUEST_TRAP "ecall"
#endif

/* A system call may overwrite RISC-V's vector registers, as any function may. */
__attribute__((noinline)) static long guest_call(long number, long a, long b, long c, long d) {
  register long n __asm__(GUEST_NUMBER) = number, r0 __asm__(GUEST_ARGUMENT(0)) = a,
      r1 __asm__(GUEST_ARGUMENT(1)) = b, r2 __asm__(GUEST_ARGUMENT(2)) = c,
      r3 __asm__(GUEST_ARGUMENT(3)) = d, r4 __asm__(GUEST_ARGUMENT(4)) = -1, r5 __asm__(GUEST_ARGUMENT(5)) = 0;
  __asm__ volatile(GUEST_TRAP : "+r"(r0) : "r"(n), "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5) : "memory");
  return r0;
}

static void guest_move(long way, void *data, long bytes) {
  for (char *at = data; bytes > 0;) {
    const long moved = guest_call(way, way == guest_write, (long)at, bytes, 0);
    if (moved <= 0) guest_call(guest_exit, 0, 0, 0, 0);
    at += moved, bytes -= moved;
  }
}

static void *guest_allocate(long bytes) {
  enum { read_and_write = 3, private_and_anonymous = 0x22 };
  const long address = guest_call(guest_mmap, 0, bytes + 1, read_and_write, private_and_anonymous);
  if (address < 0) guest_call(guest_exit, guest_no_memory, 0, 0, 0);
  return (void *)address;
}

static long guest_now(void) {
  enum { monotonic = 1 };
  long now[2];
  guest_call(guest_clock, monotonic, (long)now, 0, 0);
  return 1000000000 * now[0] + now[1];
}

/* A compiler may call these for any large assignment. */
void *memset(void *to, int byte, unsigned long bytes) {
  while (bytes--) ((volatile char *)to)[bytes] = (char)byte;
  return to;
}

void *memcpy(void *to, const void *from, unsigned long bytes) {
  while (bytes--) ((volatile char *)to)[bytes] = ((const char *)from)[bytes];
  return to;
}

/* Apart from `_start`, so that no vector instruction runs before the length has been told. */
__attribute__((noinline)) static void guest_serve(void) {
  void *arrays[guest_arrays + 1];
  for (int a = 0; a < guest_arrays; a++) arrays[a] = guest_allocate(guest_bytes[a]);
  char *scratch = guest_allocate(guest_scratch);
  /* The next phase, and the record of a check that has failed. A kernel that jumps has them in its scratch. */
  long *status = guest_jumps ? (long *)scratch : guest_allocate(4 * sizeof(long));
  for (;;) {
    long words[1 + guest_integers];
    guest_move(guest_read, words, sizeof words);
    for (int a = 0; a < guest_arrays; a++) guest_move(guest_read, arrays[a], guest_bytes[a]);
    const long start = guest_now();
    for (long call = 0; call < words[0]; call++) {
      status[1] = 0;
      for (long phase = 0; guest_workers[phase] && !status[1]; phase = status[0]) {
        status[0] = phase + 1;
        for (int worker = 0; worker < guest_workers[phase]; worker++) {
          rhocast_phase((int)phase, worker, arrays, words + 1, scratch);
          __asm__ volatile("" ::: "memory");
        }
      }
      if (status[1]) break;
    }
    long answer[] = {guest_now() - start, status[1], status[2], status[3]};
    guest_move(guest_write, answer, sizeof answer);
    for (int a = 0; a < guest_arrays; a++)
      if (guest_written[a]) guest_move(guest_write, arrays[a], guest_bytes[a]);
  }
}

void _start(void) {
  long vector_bytes = 16;
#if defined(__riscv)
  __asm__ volatile("csrr %0, vlenb" : "=r"(vector_bytes));
#endif
  guest_move(guest_write, &vector_bytes, sizeof vector_bytes);
  /* The host sends a word only if that length will do. */
  guest_move(guest_read, &vector_bytes, sizeof vector_bytes);
  guest_serve();
}
