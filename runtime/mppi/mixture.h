// The default sampler, which needs no tuning. No one size of noise both explores and settles, and
// on unstable dynamics the early stages' noise drowns the late ones'. So sample i has
//
//   one of four sizes of noise, by i % 4,
//   on the whole horizon or on one third of it, by i / 4 % 4,
//   and repeats some of the mean's last move, by i / 16 % 4, which speeds it along a valley.
//
// The weights then choose among them.
#ifndef CODEGEN_MPPI_MIXTURE_H
#define CODEGEN_MPPI_MIXTURE_H

#include "mppi/state.h"

#define USUAL_RATIO REAL(0.25)
#define LEAST_RATIO REAL(1e-3)

OUTLINE void set_mixture(Mixture *mixture) {
  for (int kind = 0; kind < KINDS; kind++)
    mixture->size[kind] = kind % 4 == 0 ? 1 : mixture->size[kind - 1] * mixture->ratio;
}

// When no sample beats the mean, the small sizes were still too large. The largest keeps exploring.
INLINE void adapt_mixture(Mixture *mixture, bool has_improved) {
  const real factor = has_improved ? 2 : REAL(0.5);
  mixture->ratio = clamp(factor * mixture->ratio, LEAST_RATIO, USUAL_RATIO);
}

// The factors on the normals of a block's samples. Sample 0 is the mean itself.
INLINE vreal noise_sizes(const Solver *s, int block) {
  if (!s->options.is_mixed) return splat(1);
  const vreal sizes = vload(&s->mixture.size[block * LANES % KINDS]);
  return block > 0 ? sizes : sizes * truth(lane_numbers() > 0);
}

INLINE int third_of(const Solver *s, int k) {
  return (3 * k >= s->plan.horizon) + (3 * k >= 2 * s->plan.horizon);
}

// x for the samples that have noise in this third of the horizon, and 0 for the others.
INLINE vreal in_window(vreal x, const Solver *s, vword sample, int third) {
  if (!s->options.is_mixed) return x;
  const vreal window = word_value(sample >> 2 & 3u);
  return choose((window == 0) | (window == (real)(third + 1)), x, splat(0));
}

// x, shrunk to the unit of control a for all samples but those with the largest noise.
INLINE vreal in_units(vreal x, const Solver *s, vword sample, int k, int a) {
  if (!s->options.is_mixed) return x;
  return choose(word_value(sample & 3u) == 0, x, x * s->stage[k].shrink[a]);
}

// How much of the last move a block's samples repeat.
INLINE real momentum(const Solver *s, int block) {
  static const real shares[] = {0, REAL(0.5), 1, 2};
  return s->options.is_mixed ? shares[block * LANES / KINDS % 4] : 0;
}

// Whether x is still nearer to where the plan began before its shift, as it is just after a solve.
INLINE bool is_behind(const Solver *s, const real x[NX]) {
  real lead = 0;
  for (int i = 0; i < NX; i++)
    lead += magnitude(x[i] - s->mixture.dropped[i]) - magnitude(x[i] - s->plan.knot[0].z[i]);
  return lead < 0;
}

// A shift that comes too early ruins a plan with no feedback, so let the samples try to undo it.
INLINE void move_towards_unshifted(Solver *s) {
  for (int k = 0; k < s->plan.horizon; k++) {
    const real *earlier = k ? s->plan.knot[k - 1].z : s->mixture.dropped;
    for (int a = 0; a < NU; a++) s->stage[k].move[a] = earlier[NX + a] - s->plan.knot[k].z[NX + a];
  }
}

#endif
