// Near an optimum the Hessians hardly change, so a pass can keep the last one's gains K and factors
// of Quu, and move only the gradient back. That takes n^2 operations a stage in place of n^3:
//
//   Qz = lz + F' Vx        k = -Quu^-1 Qu        Vx = Qx + K' Qu
//
// The gradient is exact, so the step still descends. Only a whole pass may end a solve.
#ifndef CODEGEN_BOX_DDP_REUSE_H
#define CODEGEN_BOX_DDP_REUSE_H

#include "trajectory/box_ddp/backward.h"

#if REUSES_GAINS

// Whether the factor's held controls still press on their bounds, and the step k keeps the others
// within theirs.
INLINE bool has_same_active_set(const Knot *knot, const Factor *factor, const real Qu[NU],
                                const real k[NU]) {
  bool is_same = true;
  FOR_CONTROLS (int a = 0; a < NU; a++) {
    const real u = knot->z[NX + a], low = knot->u_min[a], high = knot->u_max[a];
    const bool presses = Qu[a] == 0 || (Qu[a] > 0 ? u <= low : u >= high);
    is_same &= factor->inverse_D[a] == 0 ? presses : low <= u + k[a] && u + k[a] <= high;
  }
  return is_same;
}

// Set k for every stage, and the sweep's decrement. Returns false if it takes a whole pass.
OUTLINE bool sweep_gradient(Solver *s) {
  if (expand_terminal(&s->terminal, &s->plan, false) != STATUS_RUNNING) return false;
  if (expand_stages(s) != STATUS_RUNNING) return false;
  real Vx[NX], decrement = 0, motion[NU] = {0};
  copy(Vx, s->terminal.values, NX);
  for (int k = s->plan.horizon - 1; k >= 0; k--) {
    Step *step = &s->step[k];
    real Qu[NU];
    pull_back_costate(Vx, Qu, s, k);
    copy(step->k, Qu, NU);
    SOLVE_NEGATED(step->k, &step->factor, NU);
    if (!has_same_active_set(&s->plan.knot[k], &step->factor, Qu, step->k)) return false;
    FOR_CONTROLS (int a = 0; a < NU; a++) {
      decrement -= Qu[a] * step->k[a] / 2;
      motion[a] = larger(motion[a], magnitude(step->k[a]));
    }
  }
  s->sweep.decrement = decrement;
  copy(s->sweep.motion, motion, NU);
  return is_finite(decrement);
}

#endif

#endif
