// From standard normals n to the noise on the controls, and back:
//
//   e_0 = n_0,   e_k = rho e_(k-1) + sqrt(1 - rho^2) n_k,   noise_k = sigma_k * (coupling e_k)
#ifndef CODEGEN_MPPI_NOISE_H
#define CODEGEN_MPPI_NOISE_H

#include "mppi/mixture.h"

// The default sigma is this share of a control's range.
#define SIGMA_PER_RANGE REAL(0.3)

// A draw has the normals of one control at DRAW_SIZE stages in a row.
INLINE int draw_number(int k, int a) { return k / DRAW_SIZE * NU + a; }

INLINE real innovation(real rho) { return LIBM(sqrt)((1 - rho) * (1 + rho)); }

OUTLINE void set_sigma(Solver *s) {
  const Options *options = &s->options;
  for (int k = 0; k < s->plan.horizon; k++) {
    const Knot *knot = &s->plan.knot[k];
    for (int a = 0; a < NU; a++) {
      real sigma = SIGMA_PER_RANGE * (knot->u_max[a] - knot->u_min[a]);
      // With no range, the mean's own size is the only hint at the units.
      if (!is_finite(sigma)) sigma = options->is_mixed ? larger(magnitude(knot->z[NX + a]), 1) : 1;
      s->stage[k].sigma[a] = options->has_sigma ? options->sigma[a] : sigma;
    }
  }
}

// Move e on to stage k, and set that stage's noise.
INLINE void colour(vreal noise[NU], vreal e[NU], const vreal normal[NU], const Solver *s, int k) {
  const Options *options = &s->options;
  const real rho = options->correlation;
  UNROLL for (int a = 0; a < NU; a++) noise[a] = normal[a];
  if (rho != 0) {
    const real fresh = innovation(rho);
    UNROLL for (int a = 0; a < NU; a++)
      noise[a] = e[a] = k ? rho * e[a] + fresh * normal[a] : normal[a];
  }
  if (options->is_coupled) {
    UNROLL for (int a = NU - 1; a >= 0; a--) {
      noise[a] *= options->coupling[a][a];
      UNROLL for (int b = 0; b < a; b++) noise[a] += options->coupling[a][b] * noise[b];
    }
  }
  UNROLL for (int a = 0; a < NU; a++) noise[a] *= s->stage[k].sigma[a];
}

// The normals whose noise leads from the base to the mean. A control with no noise has none.
OUTLINE void set_offsets(Solver *s) {
  const Options *options = &s->options;
  const real rho = options->correlation;
  real e[NU] = {0};
  for (int k = 0; k < s->plan.horizon; k++) {
    Stage *stage = &s->stage[k];
    for (int a = 0; a < NU; a++) {
      const real gap = s->plan.knot[k].z[NX + a] - stage->base[a];
      real next = stage->sigma[a] > 0 ? gap / stage->sigma[a] : 0;
      if (options->is_coupled) {
        for (int b = 0; b < a; b++) next -= options->coupling[a][b] * e[b];
        next /= options->coupling[a][a];
      }
      stage->offset[a] = k ? (next - rho * e[a]) / innovation(rho) : next;
      e[a] = next;
    }
  }
}

#endif
