// Values at the points of a regular grid over the states, and multilinear interpolation between.
#ifndef CODEGEN_DP_GRID_H
#define CODEGEN_DP_GRID_H

#include "dynamics.h"

// An export holds the values in its own precision. The desktop finds them in float64.
#ifdef HORIZON
typedef real Worth;
#else
typedef double Worth;
#endif

#define CORNERS (1 << NX)

// Both ends are points, on a periodic axis too.
typedef struct {
  real low, high;
  int32_t points;
  bool is_periodic;
} Axis;

// The last state's index runs fastest.
typedef struct {
  Axis axis[NX];
  int32_t stride[NX];
} Grid;

// The lowest corner of a cell, and how far into the cell a state lies along each axis.
typedef struct {
  int32_t corner;
  float fraction[NX];
} Place;

INLINE void find_strides(Grid *grid) {
  for (int i = NX - 1; i >= 0; i--)
    grid->stride[i] = i == NX - 1 ? 1 : grid->stride[i + 1] * grid->axis[i + 1].points;
}

// Point i of an axis. Its ends, and the 0 in the middle of a symmetric one, are exact.
INLINE real point_on(const Axis *axis, int32_t i) {
  if (axis->points == 1) return axis->low / 2 + axis->high / 2;
  const real last = (real)(axis->points - 1);
  return unfused((last - (real)i) / last * splat(axis->low) + 0)[0];
}

#endif
