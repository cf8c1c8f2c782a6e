// iLQR, GNMS and DDP:
//
//   minimise  l_N(x_N) + sum_k l_k(x_k, u_k)
//   subject to  x_{k+1} = f_k(x_k, u_k),  u_min <= u_k <= u_max,  and the constraints g.
//
// An iteration is a backward pass and a line search. This file decides when to stop; trust.h
// and outer.h adjust the method in between.
#ifndef CODEGEN_TRAJECTORY_SOLVER_H
#define CODEGEN_TRAJECTORY_SOLVER_H

#include "trajectory/line_search.h"
#include "trajectory/outer.h"
#include "trajectory/reuse.h"
#include "trajectory/start.h"
#include "trajectory/trust.h"

enum { MOST_SETBACKS = 10, RIDGE_ITERATIONS = 10 };
// A cost below this has no minimum, and with a mu above this, no step moves anything.
#define BOTTOMLESS (SINGLE_PRECISION ? REAL(-1e16) : REAL(-1e30))
#define HOPELESS_MU REAL(1e12)

INLINE void solver_init(Solver *s) {
  s->options = (Options){
      .tolerance = DEFAULT_TOLERANCE,
      .constraint_tolerance = DEFAULT_CONSTRAINT_TOLERANCE,
      .intervals = 1,
      .line_search_steps = RUNGS,
      .hessian = HESSIAN_AUTO,
      .bridges_states = MULTIPLE_SHOOTING,
  };
}

OUTLINE void solver_restart(Solver *s) {
  restart_plan(&s->plan);
  s->mu = 0, s->reach = WIDE_REACH, s->may_nudge = true;
  s->has_state_guess = s->has_control_guess = false;
#if MULTIPLE_SHOOTING
  memset(s->defect_weight, 0, sizeof s->defect_weight);
  s->defect_share = 0;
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
  s->barrier = 0;
  const Status status = is_cold ? start_cold(s, x0) : start_warm(s, x0);
  s->progress.first_cost = s->plan.cost;
#if NG > 0
  if (status == STATUS_RUNNING && s->penalties.cost_size > 0) renew_penalties(s);
#endif
  return status;
}

// A symmetric start keeps the iterates symmetric, and they may end on a saddle. It shows as
// negative curvature, or as a control that never moved.
INLINE bool has_idle_control(const Solver *s) {
  bool is_idle = s->plan.iterations == 1;
  for (int a = 0; a < NU; a++) is_idle |= s->progress.motion[a] < 1000 * EPSILON;
  return s->progress.is_cold && is_idle;
}

INLINE Status converge_or_nudge(Solver *s) {
  const bool may_be_saddle = s->progress.is_indefinite || has_idle_control(s);
  if (!s->may_nudge || s->progress.is_nudged || !may_be_saddle) return STATUS_CONVERGED;
  s->progress.is_nudged = true, s->progress.merit_before_nudge = merit(s);
  return nudge(s, false) ? STATUS_RUNNING : STATUS_CONVERGED;
}

// Whether the last step promised and moved next to nothing. The decrement is measured against the
// cost, or where that is zero, against the largest so far. When no step helps, a decrement somewhat
// over the tolerance is put down to rounding.
INLINE bool has_settled(Solver *s, real allowed) {
  Progress *progress = &s->progress;
  const real tolerance = s->options.tolerance, decrement = s->sweep.decrement;
  real largest_k = 0;
  for (int a = 0; a < NU; a++) {
    largest_k = larger(largest_k, s->sweep.motion[a]);
    progress->motion[a] = larger(progress->motion[a], s->sweep.motion[a]);
  }
  progress->largest_decrement = larger(progress->largest_decrement, decrement);
  const bool is_spent =
      !s->has_gained || !progress->is_cold || decrement <= tolerance * progress->largest_decrement;
  const bool is_small = decrement <= (s->has_gained ? allowed : 100 * allowed) ||
                        (is_spent && largest_k <= tolerance && decrement <= tolerance);
  return is_small && s->largest_defect <= s->options.constraint_tolerance &&
         s->gap <= larger(allowed, tolerance * tolerance);
}

#if REUSES_GAINS
// Take a step, if the plan has moved little since the gains were found, and convergence is fast.
INLINE bool iterate_on_old_gains(Solver *s) {
  Progress *progress = &s->progress;
  if (!s->options.reuses_gains || s->plan.iterations == 0) return false;
  if (s->has_defects || has_joints(s) || barrier_of(s) > 0) return false;
  const real scale = cost_scale(s);
  const bool is_near = s->step_size >= REAL(0.7) && progress->drift < REAL(0.01) * scale;
  if (!is_near || !sweep_gradient(s)) return false;

  const real decrement = s->sweep.decrement;
  if (decrement <= s->options.tolerance * scale) return false;
  if (decrement > REAL(0.2) * progress->last_decrement) return false;
  s->plan.iterations++;
  line_search(s);
  progress->last_decrement = decrement, progress->drift += decrement;
  return true;
}
#endif

OUTLINE Status solver_iterate(Solver *s) {
#if REUSES_GAINS
  if (iterate_on_old_gains(s)) return STATUS_RUNNING;
#endif
  Progress *progress = &s->progress;
  bool needed_mu;
#if NG > 0
  if (s->penalties.cost_size == 0) {
    if (find_step(&needed_mu, s) != STATUS_RUNNING) s->sweep = (Sweep){0};
    measure_penalties(s);
    s->mu = 0, progress->is_indefinite = false, progress->holds_free = true;
  }
#endif
  const Status status = find_step(&needed_mu, s);
  if (status != STATUS_RUNNING) return status;
  const real scale = cost_scale(s), allowed = s->options.tolerance * scale;
  s->plan.iterations++;
  line_search(s);
  if (s->plan.cost < BOTTOMLESS) return fail(&s->plan, STATUS_NOT_CONVEX, PART_STAGE_COST, -1, -1);

  // Regularisation shrinks the decrement, so only the least that was needed proves anything.
  const bool is_settled = has_settled(s, allowed);
  const bool is_done = is_settled && (s->mu == 0 || progress->is_confirming);
  if (!is_done && (is_settled || s->step_size == 0 || s->mu > HOPELESS_MU)) progress->setbacks++;
  else if (s->ratio > REAL(0.5) && (s->mu == 0 || s->sweep.decrement > REAL(1e-3) * scale))
    progress->setbacks = 0;
  const bool is_stalled = progress->setbacks > MOST_SETBACKS;
  progress->is_confirming = is_settled && !is_done;
  if (!is_settled) adapt(s);
  else if (!is_done) s->mu = 0;
  consider_exact(s);
#if USES_BARRIER
  if (barrier_of(s) > 0 && s->old_barrier != s->barrier)
    s->old_barrier = s->barrier, s->is_expanded = false;
#endif

  // On a ridge, the regularisation that the idle direction needs holds back all the others.
  if (NU > 1 && s->plan.iterations == RIDGE_ITERATIONS && needed_mu && has_idle_control(s))
    nudge(s, false);
#if MULTIPLE_SHOOTING
  if (!is_done && gives_up_defects(s, is_stalled)) return STATUS_RUNNING;
#endif
#if NG > 0 || USES_BARRIER
  const Status verdict = tend_constraints(s, is_settled, is_stalled, allowed);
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
  const real worst = settle_constraints(&s->plan);
  if (status == STATUS_CONVERGED || worst <= s->options.constraint_tolerance)
    return status == STATUS_INFEASIBLE ? STATUS_STALLED : status;
  return status == STATUS_INFEASIBLE ? status : STATUS_CONSTRAINT_VIOLATED;
}

#endif
