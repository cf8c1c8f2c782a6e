// iLQR, GNMS and DDP:
//
//   minimise  l_N(x_N) + sum_k l_k(x_k, u_k)
//   subject to  x_{k+1} = f_k(x_k, u_k),  u_min <= u_k <= u_max,  and the constraints g.
//
// An iteration is a backward pass and a line search. This file decides between them: how much to
// regularise, which Hessian to use, when to update the multipliers, and when to stop.
#ifndef CODEGEN_TRAJECTORY_SOLVER_H
#define CODEGEN_TRAJECTORY_SOLVER_H

#include "trajectory/backward.h"
#include "trajectory/forward.h"

// The regularisation's range, relative to Quu.
#define LEAST_MU REAL(1e-3)
#define MOST_TRIES 40

INLINE void solver_init(Solver *s) {
  s->options = (Options){
      .tolerance = SINGLE_PRECISION ? REAL(1e-6) : REAL(1e-9),
      .constraint_tolerance = DEFAULT_CONSTRAINT_TOLERANCE,
      .intervals = 1,
      .line_search_steps = 16,
      .hessian = HESSIAN_AUTO,
  };
}

OUTLINE void solver_restart(Solver *s) {
  restart_plan(&s->plan);
  s->mu = 0, s->has_state_guess = false, s->nudges_left = 2;
  s->cost_before_nudge = NOT_A_NUMBER;
#if MULTIPLE_SHOOTING
  memset(s->defect_weight, 0, sizeof s->defect_weight);
#endif
#if NFREE > 0
  for (int i = 0; i < NFREE; i++) s->plan.knot[0].z[NX_MODEL + i] = s->plan.p[free_index[i]];
#endif
#if NG > 0
  forget_multipliers(s);
#endif
}

INLINE void solver_shift(Solver *s) {
  shift_plan(&s->plan);
#if NG > 0
  shift_multipliers(s);
#endif
}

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

OUTLINE Status start_cold(Solver *s, const real x0[NX]) {
  Plan *plan = &s->plan;
  if (!s->has_state_guess) {
    const bool is_rolled = adopt_rollout(s, x0, SHOOT_SINGLE, INFINITE);
    if (is_rolled && !(MULTIPLE_SHOOTING && has_run_away(plan))) return STATUS_RUNNING;
    // An undefined value in the first stage is the model's fault, and no instability.
    if (!is_rolled) find_not_finite(plan, x0);
    if (!is_rolled && (!MULTIPLE_SHOOTING || plan->fault.stage == 0)) return STATUS_NOT_FINITE;
    for (int k = 0; k <= plan->horizon; k++) copy(plan->knot[k].z, x0, NX);
  }
  for (int k = 0; k <= plan->horizon; k++) copy(plan->knot[k].z + NX_MODEL, x0 + NX_MODEL, NFREE);
  return adopt_rollout(s, x0, SHOOT_NOT, INFINITE) ? STATUS_RUNNING : find_not_finite(plan, x0);
}

// Follow the last plan's feedback from the new state. After a jump in the state that plan may be
// worse than none, so it then has to beat the first guess.
OUTLINE Status start_warm(Solver *s, const real x0[NX]) {
  Plan *plan = &s->plan;
  const bool is_rolled = adopt_rollout(s, x0, SHOOT_SINGLE, INFINITE);
  const real now = magnitude(plan->cost), before = magnitude(s->last_cost);
  if (is_rolled && now <= 10 * before && before <= 100 * now) return STATUS_RUNNING;

  // The gains are spent, so zeroing them loses nothing. Swap the guess in, and back if it loses.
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

OUTLINE Status solver_begin(Solver *s, const real x[NX_MODEL]) {
  real x0[NX];
  copy(x0, s->plan.knot[0].z, NX);
  copy(x0, x, NX_MODEL);
  s->is_exact = HAS_CURVATURE && s->options.hessian == HESSIAN_EXACT;
  s->exact_wait = 0, s->exact_patience = 1, s->last_decrement = INFINITE;
  s->is_cold = !s->plan.is_usable;
  const Status status = s->is_cold ? start_cold(s, x0) : start_warm(s, x0);
#if NG > 0
  if (status == STATUS_RUNNING && s->first_rho == 0) scale_penalties(s);
#endif
  return status;
}

INLINE void raise_mu(Solver *s, real factor) {
  const real scale = s->sweep.curvature > 0 && is_finite(s->sweep.curvature) ? s->sweep.curvature : 1;
  s->mu = s->mu > 0 ? s->mu * factor : LEAST_MU * scale;
}

INLINE void lower_mu(Solver *s) {
  s->mu /= 10;
  if (s->mu < REAL(1e-6) * s->sweep.curvature) s->mu = 0;
}

// Go back to Gauss-Newton, for longer each time.
INLINE void postpone_exact(Solver *s) {
  s->is_exact = false;
  s->exact_wait = s->exact_patience;
  if (s->exact_patience < 4) s->exact_patience *= 2;
}

// Move every control a little, in a fixed pattern with no symmetry, to get off a saddle.
OUTLINE bool nudge(Solver *s) {
  uint32_t pattern = 1;
  for (int k = 0; k < s->plan.horizon; k++) {
    for (int a = 0; a < NU; a++) {
      const Knot *knot = &s->plan.knot[k];
      const real size = smaller(1 + magnitude(knot->z[NX + a]), knot->u_max[a] - knot->u_min[a]);
      pattern = pattern * 1664525u + 1013904223u;
      s->step[k].k[a] = size * REAL(1e-5) * (real)((int)(pattern >> 24) - 96);
    }
  }
  Merits merits;
  roll_out(&merits, s, s->plan.knot[0].z, splat(1), SHOOT_SINGLE);
  s->nudges_left--;
  if (!is_finite(merit_in_lane(&merits, 0))) return false;
  if (s->plan.iterations == 1) s->cost_before_nudge = merit(s);
  accept(s, &merits, 0, SHOOT_SINGLE);
  return true;
}

OUTLINE Status solver_iterate(Solver *s) {
  const Options *options = &s->options;
  const bool is_auto = HAS_CURVATURE && options->hessian == HESSIAN_AUTO;
  bool is_indefinite = false;
  Status status;
  for (int tries = 0; (status = backward_pass(s)) == STATUS_NOT_CONVEX; tries++) {
    if (tries == MOST_TRIES) return status;
    if (is_auto && s->is_exact && tries >= 0) postpone_exact(s);
    else raise_mu(s, 10), is_indefinite = true;
  }
  if (status != STATUS_RUNNING) return status;
  s->plan.iterations++;

  // The decrement is measured against the cost, and where that is zero, the step against u.
  const real decrement = s->sweep.decrement;
  const real scale = smaller(magnitude(s->plan.cost), s->sweep.effort);
  const bool is_small = decrement <= options->tolerance * scale ||
                        (s->sweep.largest_k <= options->tolerance && decrement <= options->tolerance);
  // Regularisation that was not needed shrinks the decrement, and proves nothing.
  const bool is_stationary = is_small && (s->mu == 0 || is_indefinite);

  s->step_size = line_search(s);
  const bool is_closed = !s->has_defects || (s->gap <= 10 * options->tolerance * scale &&
                                             s->plan.violation <= options->constraint_tolerance) ||
                         s->gap == 0;
  bool is_done = is_stationary && is_closed;

  if (is_small && is_closed) s->mu = is_indefinite ? s->mu : 0;
  else if (s->step_size >= REAL(0.5)) lower_mu(s);
  else if (s->step_size < REAL(0.1)) {
    if (is_auto && s->is_exact) postpone_exact(s);
    else raise_mu(s, s->step_size > 0 ? 10 : 100);
  }
  s->failed_searches = s->step_size > 0 ? 0 : s->failed_searches + 1;
  if (!is_done && s->failed_searches > 8) return STATUS_STALLED;

  if (is_auto && !s->is_exact && --s->exact_wait < 0)
    s->is_exact = s->step_size >= 1 && decrement < REAL(0.01) * magnitude(s->plan.cost) &&
                  decrement > REAL(0.01) * s->last_decrement;
  s->last_decrement = decrement;

#if NG > 0
  Survey survey;
  survey_constraints(&survey, s);
  if (survey.worst > options->constraint_tolerance) {
    if (is_done || (s->step_size >= 1 && decrement < 1 * survey.dual_gain)) update_multipliers(s, &survey);
    if (s->hopeless_updates >= 3) return STATUS_INFEASIBLE;
    is_done = false;
  }
#endif

  if (!is_done) return STATUS_RUNNING;
  const bool may_be_saddle = is_indefinite || (s->is_cold && s->plan.iterations == 1);
  return may_be_saddle && s->nudges_left > 0 && nudge(s) ? STATUS_RUNNING : STATUS_CONVERGED;
}

OUTLINE Status solver_finish(Solver *s, Status status) {
  if (is_failure(status)) return status;
  s->last_cost = s->plan.cost, s->failed_searches = 0;
  const bool is_broken = settle_constraints(&s->plan) > s->options.constraint_tolerance;
#if NG > 0
  if (status == STATUS_INFEASIBLE) forget_multipliers(s);
#endif
  if (status == STATUS_STALLED) s->mu = 0;
  return is_broken && status != STATUS_INFEASIBLE ? STATUS_CONSTRAINT_VIOLATED : status;
}

#endif
