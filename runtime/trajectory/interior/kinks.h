// Kinks |r| of the model, rounded off to rho = sqrt(r'r + width^2). The width falls with the
// barrier.
//
// Each has a dual variable w for its slope r / rho, which Newton's method moves as it does a
// multiplier. codegen/derive/kinks.py says how w enters the Hessian.
#ifndef CODEGEN_INTERIOR_KINKS_H
#define CODEGEN_INTERIOR_KINKS_H

#include "trajectory/interior/state.h"

#if NKINKS > 0

enum { P_KINKS = P_SMOOTHING + NKINKS, P_KINK_SLOPES = P_KINKS + NKINK_ARGUMENTS };

INLINE void load_kinks(vreal p[P_SIZE], const Interior *ip, const Block *block) {
  for (int j = 0; j < NKINKS; j++) p[P_SMOOTHING + j] = splat(ip->width[j]);
  for (int e = 0; e < NKINK_ARGUMENTS; e++)
    p[P_KINKS + e] = block->kink[e], p[P_KINK_SLOPES + e] = block->kink_slope[e];
}

// A stage's kink then costs about as much as a row's barrier. No width is lost in the rounding of
// its arguments, or so small that a slope over it overflows.
INLINE void set_widths(Interior *ip, const Plan *plan, real share) {
  for (int j = 0; j < NKINKS; j++) {
    const real width = smaller(share * (real)plan->horizon, WIDEST_KINK) * ip->kink_size[j];
    const real rounding = larger(ip->kink_rounding[j], FAINTEST_KINK * ip->kink_size[j]);
    const real least = larger(NARROWEST_KINK * rounding, square_root(SMALLEST));
    ip->width[j] = smaller(larger(width, least), kink_widest[j]);
  }
}

// The largest ratio of two quantities, over the kinks.
INLINE real kink_ratio(const real over[NKINKS], const real under[NKINKS]) {
  real most = 0;
  for (int j = 0; j < NKINKS; j++) most = under[j] > 0 ? larger(most, over[j] / under[j]) : most;
  return smaller(most, 1);
}

// Before anything is known of the sizes.
INLINE void forget_kinks(Interior *ip, Plan *plan) {
  for (int j = 0; j < NKINKS; j++)
    ip->width[j] = smaller(1, kink_widest[j]), ip->kink_size[j] = ip->kink_rounding[j] = 0;
  FOR_BLOCKS (plan) memset(ip->block[first / LANES].kink, 0, 2 * sizeof ip->block->kink);
}

// Raise `most` to how far each kink's arguments move, if each variable moves by its `move`.
INLINE void reach_of_kinks(real most[NKINKS], const real move[NZ], const vreal z[NZ],
                           const vreal p[P_SIZE]) {
  vreal size[NZ], reach[NKINK_ARGUMENTS];
  for (int j = 0; j < NZ; j++) size[j] = splat(move[j]);
  model_kink_sizes(reach, z, p, size);
  for (int j = 0; j < NKINKS; j++) {
    for (int e = kink_start[j]; e < kink_start[j + 1]; e++)
      most[j] = larger(lane_max(only(reach[e] <= LARGEST, reach[e])), most[j]);
  }
}

// Follow a step of length alpha:  dw = alpha (r / rho - w) + (dr - w r'dr / rho) / rho,  within
// the unit ball. With no step behind it, alpha is negative, and w becomes the slope itself.
INLINE void update_kinks(const Interior *ip, Block *block, const vreal z[NZ], const vreal p[P_SIZE],
                         real alpha) {
  vreal moved[NKINK_ARGUMENTS], *r = block->kink, *w = block->kink_slope;
  model_kinks(moved, z, p);
  for (int j = 0; j < NKINKS; j++) {
    const int from = kink_start[j], to = kink_start[j + 1];
    const real width = ip->width[j];
    vreal square = splat(1), along = splat(0), length = splat(0);
    for (int e = from; e < to; e++) {
      moved[e] = only(vfabs(moved[e]) <= LARGEST, moved[e]);
      if (alpha < 0) r[e] = moved[e];
      square += (r[e] / width) * (r[e] / width);
    }
    const vreal inverse = 1 / (width * vsqrt(square));
    for (int e = from; e < to; e++) along += r[e] * inverse * (moved[e] - r[e]);
    for (int e = from; e < to; e++) {
      w[e] +=
          magnitude(alpha) * (r[e] * inverse - w[e]) + (moved[e] - r[e] - w[e] * along) * inverse;
      r[e] = moved[e], length += w[e] * w[e];
    }
    for (int e = from; e < to; e++)
      w[e] = only(length <= LARGEST, w[e] / vlarger(vsqrt(length), splat(1)));
  }
}

// Whether z is nearer to the last expansion than any kink is, so that the expansion still holds.
INLINE bool are_kinks_settled(const Interior *ip, const Block *block, const vreal z[NZ],
                              const vreal p[P_SIZE], vmask where) {
  vreal moved[NKINK_ARGUMENTS];
  bool is_settled = true;
  model_kinks(moved, z, p);
  for (int j = 0; j < NKINKS; j++) {
    vreal square = splat(ip->width[j] * ip->width[j]), change = splat(0);
    for (int e = kink_start[j]; e < kink_start[j + 1]; e++) {
      square += block->kink[e] * block->kink[e];
      change += (moved[e] - block->kink[e]) * (moved[e] - block->kink[e]);
    }
    is_settled &= !any(where & (change > square));
  }
  return is_settled;
}

#else

#define are_kinks_settled(ip, block, z, p, where) true
#define kink_ratio(over, under) 0
#define load_kinks(p, ip, block) (void)(ip)
#define set_widths(ip, plan, share) (void)(share)
#define forget_kinks(ip, plan) (void)(ip)
#define update_kinks(ip, block, z, p, alpha) (void)(alpha)

#endif

#endif
