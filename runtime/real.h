// The floating-point type, and small helpers on it.
#ifndef CODEGEN_REAL_H
#define CODEGEN_REAL_H

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "sizes.h"

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || \
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "-ffast-math and its parts delete the solver's NaN checks and rounding: compile without them"
#endif

#if SINGLE_PRECISION
typedef float real;
typedef uint32_t real_bits;
typedef int32_t signed_bits;
#define REAL_BYTES 4
#define REAL(constant) constant##f
#define LIBM(function) function##f
#define EPSILON FLT_EPSILON
#define SMALLEST FLT_MIN
#define LARGEST FLT_MAX
#else
typedef double real;
typedef uint64_t real_bits;
typedef int64_t signed_bits;
#define REAL_BYTES 8
#define REAL(constant) constant
#define LIBM(function) function
#define EPSILON DBL_EPSILON
#define SMALLEST DBL_MIN
#define LARGEST DBL_MAX
#endif
#define INFINITE ((real)INFINITY)
#define NOT_A_NUMBER ((real)NAN)

#if defined(__GNUC__) && !(defined(OPTIMIZE_SIZE) && OPTIMIZE_SIZE)
#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline, unused))
#else
#define INLINE static inline
#define OUTLINE static
#endif

#if defined(__clang__) || (defined(__GNUC__) && __GNUC__ >= 8)
#define PRAGMA(text) _Pragma(#text)
#define UNROLL_BY(count) PRAGMA(GCC unroll count)
#else
#define UNROLL_BY(count)
#endif
#if defined(OPTIMIZE_SIZE) && OPTIMIZE_SIZE
#define UNROLL
#define UNROLL_FAR
#define UNROLL_FARTHEST
#else
#define UNROLL UNROLL_BY(16)
#define UNROLL_FAR UNROLL_BY(32)
#define UNROLL_FARTHEST UNROLL_BY(40)
#endif

// The length of an array of n items, since C has no empty array.
#define SOME(n) ((n) > 0 ? (n) : 1)
#define ROUND_UP(n, unit) (((n) + (unit) - 1) / (unit) * (unit))

INLINE real magnitude(real x) { return LIBM(fabs)(x); }
INLINE real larger(real a, real b) { return a > b ? a : b; }
INLINE real smaller(real a, real b) { return a < b ? a : b; }
// A NaN comes out as `low`.
INLINE real clamp(real x, real low, real high) { return smaller(larger(x, low), high); }
INLINE bool is_finite(real x) { return magnitude(x) <= LARGEST; }

INLINE bool all_finite(const real *x, int n) {
  bool finite = true;
  for (int i = 0; i < n; i++) finite &= is_finite(x[i]);
  return finite;
}

INLINE void copy(real *restrict to, const real *restrict from, int n) {
  memcpy(to, from, (size_t)n * sizeof(real));
}

#endif
