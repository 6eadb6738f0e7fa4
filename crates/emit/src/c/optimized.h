#if !defined(__OPTIMIZE__) && !defined(RHOCAST_PORTABLE)
#pragma message("this kernel is many times slower without optimization: give -O2, or accept this with -DRHOCAST_PORTABLE")
#endif
