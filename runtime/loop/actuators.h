// Whatever a solver found, the control that is applied obeys its bounds, its rate limits, and the
// hard constraints on the controls alone. It obeys those that also have states, if it can.
#ifndef CODEGEN_LOOP_ACTUATORS_H
#define CODEGEN_LOOP_ACTUATORS_H

#include "loop/memory.h"

#if NLIMITS > 0

#define MOST_PROJECTIONS 24
#define MOST_BISECTIONS 24
// Projections overshoot by this much more each time, up to a limit. They then end inside a convex
// set, where exact ones would only approach it.
#define OVERSHOOT REAL(0.06)
#define MOST_RELAXATION REAL(1.9)

typedef struct {
  vreal z[NZ], p[P_SIZE];
  real low[NU], high[NU];
} Actuators;

// Whether u meets the first `count` constraints. If not, `step` leads onto the linearisation of the
// one that is farthest away, within the bounds that u is on.
OUTLINE bool is_within(real step[NU], Actuators *at, const real u[NU], int count, real relaxation) {
  vreal g[NLIMITS], G[NLIMITS * NU];
  real farthest = 0;
  bool holds = true;
  for (int a = 0; a < NU; a++) at->z[NX + a] = splat(u[a]), step[a] = 0;
  model_control_limits(g, G, at->z, at->p);
  for (int i = 0; i < count; i++) {
    const real excess = LANE(g[i], 0);
    if (!limit_is_equality[i] && excess <= 0) continue;
    real rounding = 0, square = 0, direction[NU];
    for (int a = 0; a < NU; a++) {
      const real slope = LANE(G[i * NU + a], 0), range = at->high[a] - at->low[a];
      const bool is_held = slope * excess > 0 ? u[a] <= at->low[a] : u[a] >= at->high[a];
      direction[a] = is_held ? 0 : is_finite(range) ? slope * range * range : slope;
      square += slope * direction[a], rounding += 4 * EPSILON * magnitude(slope * u[a]);
    }
    if (limit_is_equality[i] && magnitude(excess) <= rounding) continue;
    holds = false;
    const real length = (limit_is_equality[i] ? excess : relaxation * excess + rounding) / square;
    if (!(is_finite(length) && length * excess > farthest)) continue;
    farthest = length * excess;
    for (int a = 0; a < NU; a++) step[a] = -length * direction[a];
  }
  return holds;
}

// The relaxation method of Agmon, Motzkin and Schoenberg.
OUTLINE bool project(real u[NU], Actuators *at, int count, bool spends_budget) {
  bool holds = false;
  for (int n = 0; n < MOST_PROJECTIONS && (!holds || spends_budget); n++) {
    real step[NU];
    holds = is_within(step, at, u, count, smaller(1 + OVERSHOOT * (real)n, MOST_RELAXATION));
    for (int a = 0; a < NU; a++) u[a] = clamp(u[a] + step[a], at->low[a], at->high[a]);
  }
  return holds;
}

// The last resort: go from a control that is allowed toward u, as far as that stays allowed.
COLD void retreat(real u[NU], Actuators *at, const real *last) {
  real inside[NU], trial[NU], unused[NU];
  for (int a = 0; a < NU; a++) inside[a] = clamp(last[a], at->low[a], at->high[a]);
  if (!project(inside, at, NPURE_LIMITS, false)) return;
  for (int n = 0; n < MOST_BISECTIONS; n++) {
    for (int a = 0; a < NU; a++) trial[a] = inside[a] + (u[a] - inside[a]) / 2;
    copy(is_within(unused, at, trial, NPURE_LIMITS, 1) ? inside : u, trial, NU);
  }
  copy(u, inside, NU);
}

#endif

// Change the control in z, which is finite and inside the first stage's bounds.
INLINE void limit_control(real z[NZ], const Plan *plan, bool is_state_unknown) {
#if NLIMITS > 0
  const Knot *first = plan->knot;
  Actuators at;
  real *u = z + NX, wanted[NU];
  load_shared(at.p, plan);
  load_stage(at.p, plan, 0);
  for (int j = 0; j < NZ; j++) at.z[j] = splat(z[j]);
  // The limits take the extreme controls to the ends of their reach.
  for (int side = 0; side < 2; side++) {
    for (int a = 0; a < NU; a++) at.z[NX + a] = splat(side ? first->u_max[a] : first->u_min[a]);
    limit_rates(at.z, at.p, first->u_min, first->u_max);
    for (int a = 0; a < NU; a++) (side ? at.high : at.low)[a] = LANE(at.z[NX + a], 0);
  }
  for (int a = 0; a < NU; a++) u[a] = wanted[a] = clamp(u[a], at.low[a], at.high[a]);
  const bool has_mixed = NLIMITS > NPURE_LIMITS && !is_state_unknown;
  if (has_mixed && project(u, &at, NLIMITS, plan->spends_budget)) return;
  copy(u, wanted, NU);
  if (!project(u, &at, NPURE_LIMITS, plan->spends_budget))
    retreat(u, &at, plan->previous + NPREVIOUS - NU);
#elif HAS_RATE_LIMITS
  vreal at[NZ], p[P_SIZE];
  load_shared(p, plan);
  load_stage(p, plan, 0);
  for (int j = 0; j < NZ; j++) at[j] = splat(z[j]);
  limit_rates(at, p, plan->knot->u_min, plan->knot->u_max);
  for (int a = 0; a < NU; a++) z[NX + a] = LANE(at[NX + a], 0);
  (void)is_state_unknown;
#else
  (void)z, (void)plan, (void)is_state_unknown;
#endif
}

#endif
