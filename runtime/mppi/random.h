// Normal numbers that are a function of a key and a counter, with no state in between. So any
// lane, thread or precision can draw any of them, and draw it again in place of storing it.
#ifndef CODEGEN_MPPI_RANDOM_H
#define CODEGEN_MPPI_RANDOM_H

#include "vmath.h"

// 32 bits in each lane, whatever the precision.
#if VECTOR_BYTES == 0
typedef uint32_t vword;
INLINE vreal word_value(vword word) { return (real)word; }
#else
typedef uint32_t vword __attribute__((vector_size(4 * LANES)));
typedef int32_t vsigned_word __attribute__((vector_size(4 * LANES)));
// Of a word below 2^31.
INLINE vreal word_value(vword word) { return __builtin_convertvector((vsigned_word)word, vreal); }
#endif

typedef struct {
  uint32_t word[2];
} Key;

// (first, first + step, first + 2 step, ...)
INLINE vword counting_words(uint32_t first, uint32_t step) {
  static const uint32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  vword words;
  memcpy(&words, numbers, sizeof words);
  return first + step * words;
}

// Threefry-2x32 with 13 rounds (Salmon, Moraes, Dror and Shaw, 2011) turns a counter into bits.
INLINE void threefry(vword x[2], Key key) {
  static const int rotation[] = {13, 15, 26, 6, 17, 29, 16, 24};
  const uint32_t schedule[] = {key.word[0], key.word[1], key.word[0] ^ key.word[1] ^ 0x1BD11BDAu};
  UNROLL for (uint32_t round = 0; round < 13; round++) {
    if (round % 4 == 0) {
      x[0] += schedule[round / 4 % 3];
      x[1] += schedule[(round / 4 + 1) % 3] + round / 4;
    }
    x[0] += x[1];
    x[1] = ((x[1] << rotation[round % 8]) | (x[1] >> (32 - rotation[round % 8]))) ^ x[0];
  }
}

// The key of one of a seed's 2^64 streams.
INLINE Key stream_key(Key seed, uint64_t stream) {
  vword x[2] = {counting_words((uint32_t)stream, 0), counting_words((uint32_t)(stream >> 32), 0)};
  Key key;
  threefry(x, seed);
  for (int i = 0; i < 2; i++) memcpy(&key.word[i], &x[i], sizeof key.word[i]);
  return key;
}

// Box-Muller, with 20 bits of the word for the radius, which reaches 5.4, and 12 for the angle.
INLINE void normal_pair(vreal normal[2], vword word) {
  const vreal uniform = (word_value(word >> 12) + REAL(0.5)) * REAL(0x1p-20);
  const vreal turns = (word_value(word & 4095u) - REAL(2047.5)) * REAL(0x1p-12);
  const vreal radius = vsqrt(-2 * vlog(uniform));
  vreal sine, cosine;
  vsincos(&sine, &cosine, REAL(6.283185307179586) * turns);
  normal[0] = radius * cosine, normal[1] = radius * sine;
}

#define DRAW_SIZE 4

// One draw of standard normals for each of the LANES samples from `first` on.
INLINE void draw_normals(vreal normal[DRAW_SIZE], Key key, int first, int draw) {
  vword x[2] = {counting_words((uint32_t)first, 1), counting_words((uint32_t)draw, 0)};
  threefry(x, key);
  UNROLL for (int i = 0; i < 2; i++) normal_pair(normal + 2 * i, x[i]);
}

#endif
