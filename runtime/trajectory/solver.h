// iLQR, GNMS and DDP:
//
//   minimise  l_N(x_N) + sum_k l_k(x_k, u_k)
//   subject to  x_{k+1} = f_k(x_k, u_k),  u_min <= u_k <= u_max,  and the constraints g.
//
// An iteration is a backward pass and a line search. This file decides when to update the
// multipliers, when to start again, and when to stop.
#ifndef CODEGEN_TRAJECTORY_SOLVER_H
#define CODEGEN_TRAJECTORY_SOLVER_H

#include "trajectory/line_search.h"
#include "trajectory/reuse.h"
#include "trajectory/start.h"
#include "trajectory/trust.h"

// Limits that bound the work on a hopeless problem.
enum { MOST_SETBACKS = 10, MOST_HOPELESS_UPDATES = 3, MOST_RETRIES = 2 };

INLINE void solver_init(Solver *s) {
  s->options = (Options){
      .tolerance = DEFAULT_TOLERANCE,
      .constraint_tolerance = DEFAULT_CONSTRAINT_TOLERANCE,
      .intervals = 1,
      .line_search_steps = RUNGS,
      .hessian = HESSIAN_AUTO,
  };
}

OUTLINE void solver_restart(Solver *s) {
  restart_plan(&s->plan);
  s->mu = 0, s->reach = WIDE_REACH, s->has_state_guess = false, s->may_nudge = true;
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

OUTLINE Status solver_begin(Solver *s, const real x[NX_MODEL]) {
  real x0[NX];
  copy(x0, s->plan.knot[0].z, NX);
  copy(x0, x, NX_MODEL);
  const bool is_cold = !s->plan.is_usable;
  s->progress = (Progress){
      .is_exact = HAS_CURVATURE && s->options.hessian == HESSIAN_EXACT,
      .exact_patience = 1,
      .last_decrement = INFINITE,
      .merit_before_nudge = NOT_A_NUMBER,
      .is_cold = is_cold,
  };
  const Status status = is_cold ? start_cold(s, x0) : start_warm(s, x0);
#if NG > 0
  if (status == STATUS_RUNNING) prepare_penalties(s, 0);
#endif
  return status;
}

// A symmetric start keeps the iterates symmetric, and they may end on a saddle. It shows as
// negative curvature, or as a control that never moved.
INLINE bool may_be_saddle(const Solver *s) {
  bool has_idle_control = s->plan.iterations == 1;
  for (int a = 0; a < NU; a++) has_idle_control |= s->progress.motion[a] < 1000 * EPSILON;
  return s->progress.is_indefinite || (s->progress.is_cold && has_idle_control);
}

INLINE Status converge_or_nudge(Solver *s) {
  if (!s->may_nudge || s->progress.is_nudged || !may_be_saddle(s)) return STATUS_CONVERGED;
  s->progress.is_nudged = true, s->progress.merit_before_nudge = merit(s);
  return nudge(s, false) ? STATUS_RUNNING : STATUS_CONVERGED;
}

#if NG > 0
// Mild penalties let the plan cut through a constraint, where it may get stuck. So a cold solve
// tries again from its guess, with steeper ones each time. A free duration tends to collapse before
// the controls are of any use, so free parameters then wait.
INLINE Status give_up_or_retry(Solver *s) {
  if (!s->progress.is_cold || s->progress.retries == MOST_RETRIES || !nudge(s, true))
    return STATUS_INFEASIBLE;
  s->progress.retries++, s->progress.holds_free = true, s->mu = 0;
  forget_multipliers(s);
  prepare_penalties(s, s->progress.retries);
  return STATUS_RUNNING;
}

// Adjust the multipliers and penalties after a step. STATUS_CONVERGED means that they are right.
INLINE Status tend_constraints(Solver *s, bool is_settled, bool is_stalled) {
  Progress *progress = &s->progress;
  const real decrement = s->sweep.decrement;
  if (NFREE > 0 && progress->holds_free) {
    if (decrement <= REAL(0.01) * s->penalty || is_settled || is_stalled)
      progress->holds_free = false, progress->setbacks = 0;
    return STATUS_RUNNING;
  }
  Survey survey;
  survey_constraints(&survey, s);
  const bool is_held_back = s->step_size < REAL(0.1) && survey.dual_gain < REAL(0.01) * decrement;
  if (is_held_back && !is_settled) relax_penalties(s, &survey);
  if (!(survey.worst > s->options.constraint_tolerance)) return STATUS_CONVERGED;

  // Update once the multipliers have more to gain than the plan has.
  if (is_settled || is_stalled || (s->step_size >= 1 && decrement < survey.dual_gain))
    update_multipliers(s, &survey), progress->setbacks = 0;
  return s->hopeless_updates >= MOST_HOPELESS_UPDATES ? give_up_or_retry(s) : STATUS_RUNNING;
}
#endif

OUTLINE Status solver_iterate(Solver *s) {
#if REUSES_GAINS
  if (iterate_on_old_gains(s)) return STATUS_RUNNING;
#endif
  const real tolerance = s->options.tolerance;
  Progress *progress = &s->progress;
  bool needed_mu;
  const Status status = find_step(&needed_mu, s);
  if (status != STATUS_RUNNING) return status;
  const real scale = cost_scale(s);
  s->plan.iterations++;
  line_search(s);

  real largest_k = 0;
  for (int a = 0; a < NU; a++) {
    largest_k = larger(largest_k, s->sweep.motion[a]);
    progress->motion[a] = larger(progress->motion[a], s->sweep.motion[a]);
  }

  // The decrement is measured against the cost, or where that is zero, the step against u. When no
  // step helps, a decrement somewhat over the tolerance is put down to rounding.
  const real decrement = s->sweep.decrement, allowed = tolerance * scale;
  const bool is_small = decrement <= (s->has_gained ? allowed : 100 * allowed) ||
                        (largest_k <= tolerance && decrement <= tolerance);
  const bool is_settled = is_small && s->largest_defect <= s->options.constraint_tolerance &&
                          s->gap <= larger(allowed, tolerance * tolerance);
  // Regularisation that was not needed shrinks the decrement, and proves nothing.
  const bool is_done = is_settled && (s->mu == 0 || needed_mu);

  if (!is_done && (is_settled || s->step_size == 0)) progress->setbacks++;
  else if (s->ratio > REAL(0.5) && (s->mu == 0 || decrement > REAL(1e-3) * scale))
    progress->setbacks = 0;
  const bool is_stalled = progress->setbacks > MOST_SETBACKS;
  if (!is_settled) adapt(s);
  else if (!needed_mu) s->mu = 0;
  consider_exact(s);

#if NG > 0
  const Status verdict = tend_constraints(s, is_settled, is_stalled);
  if (verdict != STATUS_CONVERGED) return verdict;
#endif
  if (is_done) return converge_or_nudge(s);
  return is_stalled ? STATUS_STALLED : STATUS_RUNNING;
}

OUTLINE Status solver_finish(Solver *s, Status status) {
  s->may_nudge = true;
  if (is_failure(status)) return status;
  s->last_cost = s->plan.cost;
  if (status == STATUS_STALLED || status == STATUS_INFEASIBLE) s->mu = 0;
#if NG > 0
  if (status == STATUS_INFEASIBLE) forget_multipliers(s);
#endif
  if (settle_constraints(&s->plan) <= s->options.constraint_tolerance)
    return status == STATUS_INFEASIBLE ? STATUS_STALLED : status;
  return status == STATUS_INFEASIBLE ? status : STATUS_CONSTRAINT_VIOLATED;
}

#endif
