// The forward pass, with one step length alpha in each lane:
//
//   u = clamp(u_plan + alpha k + K dx)
//   inside a shooting interval:  x' = f(x, u) - (1 - alpha) d
//   at a joint:                  x' = x'_plan + alpha d + F dz
//
// The defects d of iLQR are zero, unless it was given states to start from.
#ifndef CODEGEN_TRAJECTORY_FORWARD_H
#define CODEGEN_TRAJECTORY_FORWARD_H

#include "trajectory/lagrangian.h"

typedef enum {
  SHOOT_SINGLE,    // the true dynamics throughout
  SHOOT_MULTIPLE,  // as above
  SHOOT_NOT        // keep the plan's states, and measure their defects
} Shooting;

typedef struct {
  vreal cost, penalty, gap;
} Merits;

#if MULTIPLE_SHOOTING
// A defect counts only beyond the rounding of the state.
INLINE vreal defect_size(vreal defect, vreal x) {
  return vlarger(splat(0), vfabs(defect) - 8 * EPSILON * vfabs(x));
}

INLINE bool is_joint(const Solver *s, int k) {
  const int64_t M = s->options.intervals, N = s->plan.horizon;
  return M >= N ? M > 1 : k + 1 < N && (k + 1) * M / N != k * M / N;
}

// Turn f into the next state of trial k, and return its weighted defect.
OUTLINE vreal shoot(vreal f[NX], Solver *s, int k, vreal alpha, Shooting shooting) {
  const Knot *knot = &s->plan.knot[k];
  const real *d = s->step[k].defect;
  Trial *trial = &s->trial[k];
  vreal next[NX], gap = splat(0);
  if (shooting == SHOOT_NOT) {
    for (int i = 0; i < NX; i++) next[i] = splat(knot[1].z[i]);
  } else if (is_joint(s, k)) {
    vreal dz[NZ];
    FOR_STATES (int j = 0; j < NZ; j++) dz[j] = trial->z[j] - knot->z[j];
    jacobian_times(next, s->expansion[k].values + AT_F, dz, 0);
    FOR_STATES (int i = 0; i < NX; i++) next[i] += knot[1].z[i] + alpha * d[i];
  } else {
    for (int i = 0; i < NX; i++) next[i] = f[i] - (1 - alpha) * d[i];
  }
  FOR_STATES (int i = 0; i < NX; i++) {
    trial->defect[i] = f[i] - next[i];
    gap += s->defect_weight[i] * defect_size(trial->defect[i], next[i]);
    f[i] = next[i];
  }
  return gap;
}
#endif

#if NZ <= 24
#define FOR_POINT _Pragma("GCC unroll 24") for
#else
#define FOR_POINT for
#endif

// Fill the trials from x0. A lane that stops being finite gets a cost that is not finite.
OUTLINE void roll_out(Merits *merits, Solver *restrict s, const real x0[NX], vreal alpha,
                      Shooting shooting) {
  Plan *plan = &s->plan;
  vreal z[NZ], p[P_SIZE], f[NX], l;
  vreal cost = splat(0), penalty = splat(0), gap = splat(0);
  load_shared(p, plan);
  FOR_POINT (int i = 0; i < NX; i++) z[i] = splat(x0[i]);
#if NFREE > 0
  for (int i = 0; i < NFREE; i++) {
    const vreal moved = z[NX_MODEL + i] + alpha * s->free_step[i];
    z[NX_MODEL + i] = vclamp(moved, splat(free_min[i]), splat(free_max[i]));
  }
#endif

  for (int k = 0; k < plan->horizon; k++) {
    const Knot *knot = &plan->knot[k];
    vreal u[NU];
    FOR_CONTROLS (int a = 0; a < NU; a++) u[a] = knot->z[NX + a] + alpha * s->step[k].k[a];
    FOR_POINT (int i = 0; i < NX; i++) {
      const vreal dx = z[i] - knot->z[i];
      FOR_CONTROLS (int a = 0; a < NU; a++) u[a] += knot->K[a][i] * dx;
    }
    // A state or gain that is not finite shows in u, even if the cost does not depend on it.
    FOR_CONTROLS (int a = 0; a < NU; a++) {
      cost += u[a] - u[a];
      z[NX + a] = vclamp(u[a], splat(knot->u_min[a]), splat(knot->u_max[a]));
    }
    FOR_POINT (int j = 0; j < NZ; j++) s->trial[k].z[j] = z[j];

    load_stage(p, plan, k);
    advance(f, &l, z, p, &plan->integrator);
    cost += l;
#if NG > 0
    penalty += stage_penalty(s, k, z, p);
#endif
    FOR_POINT (int i = 0; i < NX; i++) z[i] = f[i];
#if MULTIPLE_SHOOTING
    if (shooting != SHOOT_SINGLE) {
      vreal *next = s->trial[k + 1].z;
      FOR_POINT (int i = 0; i < NX; i++) next[i] = z[i];
      gap += shoot(next, s, k, alpha, shooting);
      FOR_POINT (int i = 0; i < NX; i++) z[i] = next[i];
    }
#else
    (void)shooting;
#endif
  }

  FOR_POINT (int i = 0; i < NX; i++) s->trial[plan->horizon].z[i] = z[i], cost += z[i] - z[i];
  load_stage(p, plan, plan->horizon);
  model_terminal_cost(&l, z, p);
#if NG > 0
  penalty += terminal_penalty(s, z, p);
#endif
  *merits = (Merits){cost + l, penalty, gap};
}

INLINE real merit_in_lane(const Merits *merits, int lane) {
  return LANE(merits->cost, lane) + LANE(merits->penalty, lane) + LANE(merits->gap, lane);
}

// Make one lane of the trials the plan.
OUTLINE void accept(Solver *s, const Merits *merits, int lane, Shooting shooting) {
  Plan *plan = &s->plan;
  for (int k = 0; k < plan->horizon; k++)
    FOR_POINT (int j = 0; j < NZ; j++) plan->knot[k].z[j] = LANE(s->trial[k].z[j], lane);
  for (int i = 0; i < NX; i++) plan->knot[plan->horizon].z[i] = LANE(s->trial[plan->horizon].z[i], lane);
  plan->cost = LANE(merits->cost, lane), plan->violation = 0;
  s->penalty = LANE(merits->penalty, lane), s->gap = LANE(merits->gap, lane);
  s->is_expanded = false;

#if MULTIPLE_SHOOTING
  if (shooting == SHOOT_SINGLE && !s->has_defects) return;
  for (int k = 0; k < plan->horizon; k++) {
    for (int i = 0; i < NX; i++) {
      s->step[k].defect[i] = shooting == SHOOT_SINGLE ? 0 : LANE(s->trial[k].defect[i], lane);
      plan->violation = larger(plan->violation, magnitude(s->step[k].defect[i]));
    }
  }
  s->has_defects = plan->violation > 0;
#else
  (void)shooting;
#endif
}

#if MULTIPLE_SHOOTING
// Weigh each state's defects above its costates, so that the step is a descent direction of the
// merit. Weights fall slowly, or a defect could be traded back and forth for ever.
OUTLINE void weigh_defects(Solver *s) {
  real total[NX] = {0};
  for (int k = 0; k < s->plan.horizon && s->has_defects; k++) {
    for (int i = 0; i < NX; i++) {
      const vreal size = defect_size(splat(s->step[k].defect[i]), splat(s->plan.knot[k + 1].z[i]));
      total[i] += LANE(size, 0);
    }
  }
  s->gap = 0;
  for (int i = 0; i < NX; i++) {
    const real needed = REAL(1.5) * s->costate_peak[i];
    s->defect_weight[i] = larger(needed, (s->defect_weight[i] + needed) / 2);
    s->gap += s->defect_weight[i] * total[i];
  }
  const real needed_gap = 2 * (s->sweep.defect_cost - s->sweep.decrement);
  if (s->gap > 0 && needed_gap > s->gap) {
    for (int i = 0; i < NX; i++) s->defect_weight[i] *= needed_gap / s->gap;
    s->gap = needed_gap;
  }
}
#endif

// Take the longest step that keeps enough of its promise. Returns its length, or 0.
// The lanes try several at once, and the choice does not depend on how many.
OUTLINE real line_search(Solver *s) {
  Shooting shooting = SHOOT_SINGLE;
#if MULTIPLE_SHOOTING
  if (s->has_defects || s->options.intervals > 1) shooting = SHOOT_MULTIPLE, weigh_defects(s);
#endif
  const real promise = s->sweep.decrement - s->sweep.defect_cost + s->gap;
  const real rounding = 16 * EPSILON * (magnitude(s->plan.cost) + magnitude(s->penalty));

  real next_alpha = 1;
  for (int tried = 0; tried < s->options.line_search_steps; tried += LANES) {
    vreal alpha;
    for (int lane = 0; lane < LANES; lane++) LANE(alpha, lane) = next_alpha, next_alpha *= REAL(0.5);
    Merits merits;
    roll_out(&merits, s, s->plan.knot[0].z, alpha, shooting);
    for (int lane = 0; lane < LANES && tried + lane < s->options.line_search_steps; lane++) {
      const real length = LANE(alpha, lane), decrease = merit(s) - merit_in_lane(&merits, lane);
      if (is_finite(decrease) && decrease + rounding >= REAL(0.1) * length * promise) {
        s->ratio = decrease / promise;
        accept(s, &merits, lane, shooting);
        return LANE(alpha, lane);
      }
    }
  }
  return 0;
}

#endif
