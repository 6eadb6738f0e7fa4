#if defined(__riscv) && !defined(__riscv_vector) && !defined(RHOCAST_PORTABLE)
#pragma message("this kernel is derived for V, which the flags lack, so it may be many times slower: give the -march of its first comment, or accept this with -DRHOCAST_PORTABLE")
#endif
