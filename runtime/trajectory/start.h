// The first plan of a solve: from a guess, or from the last plan.
#ifndef CODEGEN_TRAJECTORY_START_H
#define CODEGEN_TRAJECTORY_START_H

#include "trajectory/backward.h"
#include "trajectory/forward.h"
#include "trajectory/penalties.h"

// Roll the plan out from x0 with no step, and adopt the result if its merit is below `to_beat`.
OUTLINE bool adopt_rollout(Solver *s, const real x0[NX], Shooting shooting, real to_beat) {
  Merits merits;
  for (int k = 0; k < s->plan.horizon; k++) memset(s->step[k].k, 0, sizeof s->step[k].k);
#if NFREE > 0
  memset(s->free_step, 0, sizeof s->free_step);
#endif
  roll_out(&merits, s, x0, splat(0), shooting);
  const real found = merit_in_lane(&merits, 0);
  if (!is_finite(found) || found >= to_beat) return false;
  s->has_defects = true;  // so that they are set afresh
  accept(s, &merits, 0, shooting);
  s->has_defects &= MULTIPLE_SHOOTING;
  return true;
}

// Whether the rollout has run away from its start, as those of unstable systems do.
INLINE bool has_run_away(const Plan *plan) {
  real start = 1, end = 0;
  for (int i = 0; i < NX; i++) {
    start = larger(start, magnitude(plan->knot[0].z[i]));
    end = larger(end, magnitude(plan->knot[plan->horizon].z[i]));
  }
  return end > (SINGLE_PRECISION ? REAL(1e4) : REAL(1e6)) * start;
}

// Whether the rollout costs far more than its first two stages foretell, as when a system falls
// over. Its optimum is then more likely near the start than along the fall. A real-time iteration
// has no time to look.
COLD bool has_fallen(Solver *s) {
  Plan *plan = &s->plan;
  if (s->has_control_guess || plan->iterations_allowed == 1 || plan->horizon == 1) return false;
  vreal z[NZ], p[P_SIZE], f[NX], l[2], last;
  load_shared(p, plan);
  for (int k = 1; k >= 0; k--) {
    load_block(z, p, plan, k, k);
    advance_once(f, &l[k], z, p, &plan->integrator);
  }
  load_stage(p, plan, plan->horizon);
  model_terminal_cost(&last, z, p);
  const real N = (real)plan->horizon, trend = magnitude(LANE(l[1], 0) - LANE(l[0], 0));
  return plan->cost > 3 * (magnitude(N * LANE(l[0], 0) + LANE(last, 0)) + N * N / 2 * trend);
}

// Start from the plan's states, which do not obey the dynamics. Where defects cannot be kept, one
// step has to close them all, and the bare guess is the last resort.
COLD bool adopt_states(Solver *s, const real x0[NX], real to_beat) {
  const bool is_adopted = !MULTIPLE_SHOOTING || adopt_rollout(s, x0, SHOOT_NOT, INFINITE);
  if (MULTIPLE_SHOOTING && s->options.bridges_states) return is_adopted;
  s->has_defects = true;
  const bool has_step = is_adopted && backward_pass(s) == STATUS_RUNNING;
  s->has_defects = false;
  if (has_step) {
    for (int k = 0; k < s->plan.horizon; k++)
      for (int a = 0; a < NU; a++) s->plan.knot[k].z[NX + a] += s->step[k].k[a];
    if (adopt_rollout(s, x0, SHOOT_SINGLE, to_beat)) return true;
  }
  for (int k = 0; k < s->plan.horizon; k++) {
    Knot *knot = &s->plan.knot[k];
    memset(knot->K, 0, sizeof knot->K);
    copy(knot->z + NX, knot->fallback + NX, NU);
  }
  return adopt_rollout(s, x0, SHOOT_SINGLE, INFINITE);
}

COLD Status start_cold(Solver *s, const real x0[NX]) {
  Plan *plan = &s->plan;
  real to_beat = INFINITE;
  if (!s->has_state_guess) {
    const bool is_rolled = adopt_rollout(s, x0, SHOOT_SINGLE, INFINITE);
    const bool is_tame = is_rolled && !has_run_away(plan);
    if (is_tame && !has_fallen(s)) return STATUS_RUNNING;
    if (is_rolled) to_beat = merit(s);
    else find_not_finite(plan, x0);
    // An undefined value in the first stage is the model's fault, and no instability.
    if (!is_rolled && plan->fault.stage == 0) return STATUS_NOT_FINITE;
    for (int k = 0; k <= plan->horizon; k++) copy(plan->knot[k].z, x0, NX);
  }
  for (int k = 0; k <= plan->horizon; k++) copy(plan->knot[k].z + NX_MODEL, x0 + NX_MODEL, NFREE);
  return adopt_states(s, x0, to_beat) ? STATUS_RUNNING : find_not_finite(plan, x0);
}

// A restored plan needs its gains back, or an unstable system would run away from it.
OUTLINE void regain(Solver *s) {
  s->mu = 0, s->reach = 1, s->last_cost = s->fallback_cost;
  s->is_expanded = s->has_defects = false;
#if MULTIPLE_SHOOTING
  for (int k = 0; k <= s->plan.horizon; k++) memset(s->step[k].defect, 0, sizeof s->step[k].defect);
  memset(s->defect_weight, 0, sizeof s->defect_weight);
#endif
#if NG > 0
  for (int k = 0; k <= s->plan.horizon; k++)
    copy(s->step[k].multiplier, s->step[k].fallback_multiplier, NG);
  s->penalties = s->fallback_penalties;
#endif
  if (backward_pass(s) != STATUS_RUNNING) restore_plan(&s->plan);
}

// What `regain` needs besides the plan.
INLINE void keep_fallback(Solver *s) {
  s->fallback_cost = s->last_cost;
#if NG > 0
  for (int k = 0; k <= s->plan.horizon; k++)
    copy(s->step[k].fallback_multiplier, s->step[k].multiplier, NG);
  s->fallback_penalties = s->penalties;
#endif
}

// Follow the last plan's feedback from the new state. After a jump in the state that plan may be
// worse than none, so it then has to beat the first guess.
OUTLINE Status start_warm(Solver *s, const real x0[NX]) {
  Plan *plan = &s->plan;
  if (plan->is_restored) regain(s);
  keep_fallback(s);
  const bool is_rolled = adopt_rollout(s, x0, SHOOT_SINGLE, INFINITE);
  const real now = magnitude(plan->cost), before = magnitude(s->last_cost);
  if (is_rolled && now <= 10 * before && before <= 100 * now) return STATUS_RUNNING;

  // The gains are spent, so zeroing them loses nothing. Swap the guess in, and back if it loses.
  s->progress.has_tried_guess = true;
  for (int k = 0; k < plan->horizon; k++) {
    Knot *knot = &plan->knot[k];
    memset(knot->K, 0, sizeof knot->K);
    copy(s->step[k].spare, knot->z + NX, NU);
    copy(knot->z + NX, knot->guess, NU);
  }
  if (adopt_rollout(s, x0, SHOOT_SINGLE, is_rolled ? merit(s) : INFINITE)) {
    s->mu = 0;
#if NG > 0
    forget_multipliers(s);
#endif
    return STATUS_RUNNING;
  }
  if (!is_rolled) return start_cold(s, x0);
  for (int k = 0; k < plan->horizon; k++) copy(plan->knot[k].z + NX, s->step[k].spare, NU);
  return STATUS_RUNNING;
}

// Move every control a little, in a fixed pattern with no symmetry, to get off a saddle.
COLD bool nudge(Solver *s, bool from_guess) {
  // Where the cost curves down, a slight nudge would pass for converged again.
  const real share = s->mu > 0 && !from_guess ? REAL(1e-3) : REAL(1e-5);
  uint32_t pattern = 1;
  for (int k = 0; k < s->plan.horizon; k++) {
    for (int a = 0; a < NU; a++) {
      Knot *knot = &s->plan.knot[k];
      const real size = smaller(1 + magnitude(knot->z[NX + a]), knot->u_max[a] - knot->u_min[a]);
      pattern = pattern * 1664525u + 1013904223u;
      s->step[k].k[a] = size * share * (real)((int)(pattern >> 24) - 96);
      if (!from_guess) continue;
      s->step[k].k[a] += knot->fallback[NX + a] - knot->z[NX + a];
      memset(knot->K[a], 0, sizeof knot->K[a]);
    }
  }
#if NFREE > 0
  const Knot *first = &s->plan.knot[0];
  for (int i = NX_MODEL; i < NX; i++)
    s->free_step[i - NX_MODEL] = from_guess ? first->fallback[i] - first->z[i] : 0;
#endif
  Merits merits;
  roll_out(&merits, s, s->plan.knot[0].z, splat(1), SHOOT_SINGLE);
  if (!is_finite(merit_in_lane(&merits, 0))) return false;
  accept(s, &merits, 0, SHOOT_SINGLE);
  return true;
}

#endif
