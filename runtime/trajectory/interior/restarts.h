// Where the interior point starts, and where it starts again: its first barrier may be too low, and
// it may end on a saddle, above its feasible guess, or where the rows are only locally broken
// least.
#ifndef CODEGEN_INTERIOR_RESTARTS_H
#define CODEGEN_INTERIOR_RESTARTS_H

#include "trajectory/interior/finish.h"
#include "trajectory/interior/method.h"

// A small first barrier was a mistake if the steps jam on the limits.
INLINE Status raise_barrier(Interior *ip, Plan *plan) {
  const real share = BARRIER_RAISE * ip->start_share;
  if (share < FIRST_BARRIER / 2) return start_at_barrier(ip, plan, share);
  forget_multipliers(ip, plan);
  return start_afar(ip, plan, FIRST_BARRIER);
}

// The second-order condition: the exact Hessian has the right inertia without regularisation.
INLINE bool is_minimum(Interior *ip, Plan *plan) {
  if (ip->curving == EXACT_HESSIAN && ip->used_regularisation <= LEAST_REGULARISATION) return true;
  weigh_rows(ip, plan);
  return sweep_backward(ip, plan, EXACT_HESSIAN,
                        LEAST_REGULARISATION * (penalised_size(ip) / ip->size.cost));
}

// Where the constraints are not affine, a cold start may end where they are broken least but not
// met. So it gets one more try, from its controls' rollout or else with every state at the start.
// The fallback has the guess until then, and the first result after.
INLINE Status try_second_start(Interior *ip, Plan *plan, Status status) {
  const Start start = ip->history.second_start;
  const real violation = status == STATUS_INFEASIBLE ? ip->error.violation : INFINITE;
  if (start == START_NONE) {
    if (!(ip->history.first_violation < violation)) return status;
    restore_plan(plan);
    adopt_plan(ip, plan);
    return STATUS_INFEASIBLE;
  }
  if (status == STATUS_INFEASIBLE) land_on_bounds(ip, plan);
  restore_plan(plan);
  for (int k = 0; k <= plan->horizon; k++)
    for (int j = 0; j < NZ; j++) plan->knot[k].fallback[j] = AT_KNOT(ip, k, z[j]);
  ip->history.second_start = START_NONE, ip->history.first_violation = violation;
  ip->free_damping = SECOND_FREE_DAMPING, ip->end_weight = END_WEIGHT;
  ip->history.cost_before_nudge = INFINITE;
  forget_multipliers(ip, plan);
  ip->is_shooting = start == START_SHOOTING && follow_dynamics(plan, 0);
  if (!ip->is_shooting) hold_start(plan);
  status = survey_plan(ip, plan, false);
  return status == STATUS_RUNNING ? start_afar(ip, plan, FIRST_BARRIER) : status;
}

// What to do where the iterations have ended. A saddle is left, unless that failed to help before.
// And a solve that did worse than its feasible guess goes back there, to stay near it.
OUTLINE Status conclude(Interior *ip, Plan *plan, Status status) {
  const real cost = plan->cost + ip->error.excess_cost;
  const bool is_stationary = status == STATUS_CONVERGED || status == STATUS_INFEASIBLE;
  if (is_stationary && is_worse(ip->history.cost_before_nudge, cost, &ip->options) &&
      !is_minimum(ip, plan)) {
    ip->history.cost_before_nudge = cost;
    return start_afar(ip, plan, NUDGED_BARRIER);
  }
  const real to_beat = ip->history.guess_cost + ip->history.guess_slack;
  const bool is_beaten = is_worse(plan->cost + ip->error.soft_cost, to_beat, &ip->options);
  if (status == STATUS_CONVERGED && !is_beaten) return status;
  if (!is_finite(ip->history.guess_cost)) return try_second_start(ip, plan, status);
  restore_plan(plan);
  forget_multipliers(ip, plan);
  if (ip->history.is_retried) return load_iterate(ip, plan), STATUS_STALLED;
  ip->history.is_retried = true, ip->is_shooting = ip->history.second_start == START_SHOOTING;
  const real share = is_shooting(ip) && status != STATUS_CONVERGED ? FIRST_BARRIER : RETRY_BARRIER;
  status = survey_plan(ip, plan, false);
  return status == STATUS_RUNNING ? start_at_barrier(ip, plan, share) : status;
}

// Whether a first start has had its time, and is still far from feasible.
INLINE bool is_hopeless(const Interior *ip, const Plan *plan) {
  const History *history = &ip->history;
  if (history->second_start == START_NONE || history->is_retried) return false;
  if (history->short_steps >= MOST_SHORT_STEPS) return true;
  return plan->iterations >= MOST_INFEASIBLE_ITERATIONS && !ip->error.is_feasible &&
         (is_finite(history->guess_cost) || ip->mu > PROBING_BARRIER * ip->size.cost);
}

OUTLINE Status interior_iterate(Interior *ip, Plan *plan) {
  const bool may_raise_barrier = ip->start_share < FIRST_BARRIER && !ip->history.is_retried;
  const Status status = newton_iteration(ip, plan);
  if (status != STATUS_RUNNING) return conclude(ip, plan, status);
  ip->history.short_steps = ip->step_size < SHORT_STEP ? ip->history.short_steps + 1 : 0;
  if (may_raise_barrier && ip->step_size < SHORT_STEP) return raise_barrier(ip, plan);
  return is_hopeless(ip, plan) ? conclude(ip, plan, STATUS_STALLED) : status;
}

INLINE void reset_progress(Interior *ip, Plan *plan, const Options *options) {
  ip->options = *options, ip->aside = (Aside){0}, ip->gauss_newton_steps = 0;
  ip->history = (History){
      .guess_cost = INFINITE, .cost_before_nudge = INFINITE, .first_violation = INFINITE};
  ip->residual = ip->most_penalty = INFINITE, ip->step_size = 0;
  ip->proximal = PROXIMAL, ip->free_damping = FREE_DAMPING;
  ip->end_weight = 1, ip->is_shooting = false;
  ip->constants = cost_constants(plan);
}

// Start from the plan, with the multipliers that the iterate has.
OUTLINE Status interior_resume(Interior *ip, Plan *plan, const Options *options) {
  reset_progress(ip, plan, options);
  const Status status = survey_plan(ip, plan, false);
  return status == STATUS_RUNNING ? start_warm_started(ip, plan) : status;
}

// Go on from where box-QP DDP got stuck, whose guess the plan's fallback still has.
OUTLINE Status interior_take_over(Interior *ip, Plan *plan, const Options *options,
                                  real guess_cost) {
  reset_progress(ip, plan, options);
  ip->history.guess_cost = guess_cost;
  forget_multipliers(ip, plan);
  const Status status = survey_plan(ip, plan, false);
  return status == STATUS_RUNNING ? start_at_barrier(ip, plan, FIRST_BARRIER) : status;
}

#endif
