/* A tail computes whole vectors, and uses only some. */
#pragma GCC diagnostic ignored "-Wunused-variable"
/* Every phase takes every run-time integer. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#if !defined(__clang__) || __clang_major__ >= 13
#pragma GCC diagnostic ignored "-Wunused-but-set-variable"
/* Vectors wider than the host's pass only to inline functions. */
#pragma GCC diagnostic ignored "-Wpsabi"
#endif

typedef __INT64_TYPE__ rc_int;

#ifndef RC_TARGET
#define RC_TARGET
#endif
#define RC_INLINE RC_TARGET static inline __attribute__((always_inline, unused))
#ifdef __has_builtin
#define RC_HAS(builtin) __has_builtin(builtin)
#else
#define RC_HAS(builtin) 0
#endif
#if RC_HAS(__builtin_shufflevector)
#define RC_SHUFFLE(mask, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define RC_SHUFFLE(mask, a, b, ...) __builtin_shuffle(a, b, (mask){__VA_ARGS__})
#endif
#define RC_PIECE(whole, part, a, n) \
  (((union { whole all; part each[sizeof(whole) / sizeof(part)]; }){a}).each[n])

RC_INLINE rc_int rc_min(rc_int a, rc_int b) { return a < b ? a : b; }
RC_INLINE rc_int rc_max(rc_int a, rc_int b) { return a > b ? a : b; }
RC_INLINE rc_int rc_div(rc_int a, rc_int b) { return a / b - (a % b < 0); }
RC_INLINE rc_int rc_mod(rc_int a, rc_int b) { return a % b + (a % b < 0 ? b : 0); }
