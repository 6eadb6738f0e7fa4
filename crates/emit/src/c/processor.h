
#ifdef RC_TARGET_NAME
#define RC_MISFIT \
  "this processor lacks " RC_TARGET_NAME ": emit the kernel for it, or compile with -DRHOCAST_PORTABLE"
#else
#define RC_MISFIT "this was compiled for another length of vectors"
#endif

/* Whether this processor has the instructions that the file asked for, and vectors as long as the
   compiler was told. With shorter ones the kernel would run without a fault, and be wrong. */
static int rc_processor_fits(void) {
#if defined(RC_TARGET_NAME)
  __builtin_cpu_init();
  return RC_TARGET_IS_HERE;
#elif defined(__riscv_vector)
  unsigned long bytes;
  __asm__ volatile("csrr %0, vlenb" : "=r"(bytes));
#if defined(__riscv_v_fixed_vlen)
  return 8 * bytes == __riscv_v_fixed_vlen;
#else
  return 8 * bytes >= __riscv_v_min_vlen;
#endif
#elif defined(__ARM_FEATURE_SVE_BITS) && __ARM_FEATURE_SVE_BITS > 0
  unsigned long bytes;
  __asm__("cntb %0" : "=r"(bytes));
  return 8 * bytes == __ARM_FEATURE_SVE_BITS;
#else
  return 1;
#endif
}
