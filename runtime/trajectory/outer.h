// What happens around the steps: the multipliers' updates, the barrier's rise and fall, and the
// ways out of a solve that is stuck.
#ifndef CODEGEN_TRAJECTORY_OUTER_H
#define CODEGEN_TRAJECTORY_OUTER_H

#include "trajectory/start.h"

enum { MOST_HOPELESS_UPDATES = 3, MOST_RETRIES = 2, MOST_RELAXATIONS = 3 };

// At the barrier's minimum, the cost is above the optimum by about this.
INLINE real barrier_gap(const Solver *s) {
  return barrier_of(s) * (real)s->plan.horizon * (NG + NU);
}

// Go on from the plan as it stands, a little inside its bounds.
COLD void raise_barrier(Solver *s) {
  Progress *progress = &s->progress;
  const real stake = smaller(cost_at_stake(s), merit_size(s));
  s->barrier = s->old_barrier = REAL(0.1) * stake / ((real)s->plan.horizon * (NG + NU));
  progress->barrier_start = s->plan.iterations, progress->setbacks = 0, s->mu = 0;
  step_inside(&s->plan);
  const real *x0 = s->plan.knot[0].z;
  if (!adopt_rollout(s, x0, s->has_defects ? SHOOT_NOT : SHOOT_SINGLE, INFINITE))
    adopt_states(s, x0, INFINITE);
}

// A barrier takes a few dozen iterations to pay.
INLINE bool has_time_for_barrier(const Solver *s) {
  return s->plan.iterations_allowed - s->plan.iterations >= BARRIER_ITERATIONS;
}

// With bounds alone, poor steps mostly come from the model's curvature, and pass by themselves.
INLINE bool is_jammed(const Solver *s) {
  const bool is_stuck = s->progress.poor_steps >= (NG > 0 ? 5 : 30);
  return is_stuck && s->progress.barrier_start == 0 && has_time_for_barrier(s);
}

// Whether the barrier's minimum is near enough to lower it. `dual_gain` is what the multipliers
// still have to gain.
INLINE bool is_ripe(const Solver *s, real gap, real dual_gain) {
  const real least_step = barrier_of(s) > 0 ? REAL(0.5) : 1;
  return s->step_size >= least_step && s->sweep.decrement < larger(dual_gain, REAL(0.03) * gap);
}

#if NG > 0

// Mild penalties let the plan cut through a constraint, where it may get stuck. So a cold solve
// tries again from its guess, with steeper ones each time. A free duration tends to collapse before
// the controls are of any use, so free parameters then wait.
INLINE Status give_up_or_retry(Solver *s) {
  Progress *progress = &s->progress;
  Survey survey;
  const bool had_barrier = barrier_of(s) > 0;
  s->barrier = 0;
  if (!progress->is_cold || progress->retries == MOST_RETRIES || !nudge(s, true)) {
    if (!had_barrier) return STATUS_INFEASIBLE;
    // The least violating plan is on the bounds, from which the barrier has kept it.
    clear_multipliers(s, 1);
    resurvey(&survey, s);
    s->mu = 0;
    return STATUS_RUNNING;
  }
  progress->retries++, progress->holds_free = true, s->mu = 0;
  clear_multipliers(s, smaller(progress->retries > 1 ? REAL(1e6) : REAL(3e4), RHO_RANGE));
#if USES_BARRIER
  if (has_time_for_barrier(s)) raise_barrier(s);
#endif
  resurvey(&survey, s);
  return STATUS_RUNNING;
}

// Adjust the multipliers, the penalties and the barrier after a step. STATUS_CONVERGED means that
// they are right.
INLINE Status tend_constraints(Solver *s, bool is_settled, bool is_stalled, real allowed) {
  Progress *progress = &s->progress;
  const real decrement = s->sweep.decrement;
  Survey survey;
  survey_constraints(&survey, s);
  if (survey.has_new_row) admit_rows(s), resurvey(&survey, s);
  if (NFREE > 0 && progress->holds_free) {
    if (decrement <= REAL(0.01) * magnitude(s->penalty) || is_settled || is_stalled)
      progress->holds_free = false, progress->setbacks = 0;
    return STATUS_RUNNING;
  }
  for (int a = 0; a < NU; a++) progress->response += s->sweep.motion[a];
#if USES_BARRIER
  if (is_jammed(s)) {
    clear_multipliers(s, 100);
    raise_barrier(s);
    resurvey(&survey, s);
    return STATUS_RUNNING;
  }
#endif
  const bool is_held_back = s->step_size < REAL(0.1) && survey.dual_gain < REAL(0.01) * decrement;
  const bool is_slow = ++progress->steps_since_update % 5 == 0 && barrier_of(s) > 0;
  if ((is_held_back || is_slow) && !is_settled) relax_penalties(s, &survey);

  const real gap = barrier_gap(s) > allowed ? barrier_gap(s) : 0;
  bool are_met = true;
  for (int i = 0; i < NG; i++) are_met &= is_met(s, &survey, i);
  if (are_met && gap == 0) {
    const bool is_doubtful = is_settled && (progress->is_indefinite || barrier_of(s) > 0);
    if (!is_doubtful || !relax_steepest(s)) return STATUS_CONVERGED;
    resurvey(&survey, s);
    // If they keep growing back, regularisation on top of them may be all that stops the plan.
    if (++progress->relaxations > MOST_RELAXATIONS)
      return s->mu > 0 ? STATUS_STALLED : STATUS_CONVERGED;
    s->mu = 0, progress->setbacks = 0;
    return STATUS_RUNNING;
  }
  if (is_settled || is_stalled || is_ripe(s, gap, survey.dual_gain)) {
    update_multipliers(s, &survey, survey.dual_gain >= REAL(0.01) * gap);
    progress->setbacks = progress->steps_since_update = 0;
    if (survey.dual_gain < gap) s->barrier *= REAL(0.1);
    resurvey(&survey, s);
  }
  return s->hopeless_updates >= MOST_HOPELESS_UPDATES ? give_up_or_retry(s) : STATUS_RUNNING;
}

#elif USES_BARRIER

// The same with only the controls' bounds.
INLINE Status tend_constraints(Solver *s, bool is_settled, bool is_stalled, real allowed) {
  if (is_jammed(s) && has_bounds(&s->plan)) return raise_barrier(s), STATUS_RUNNING;
  const real gap = barrier_gap(s);
  if (gap <= allowed) return STATUS_CONVERGED;
  if (is_settled || is_stalled || is_ripe(s, gap, 0)) {
    s->barrier *= REAL(0.1), s->progress.setbacks = 0;
    s->penalty = plan_barrier(s);
  }
  return STATUS_RUNNING;
}

#endif

#if MULTIPLE_SHOOTING
// Where bounds keep the defects from closing, go on by single shooting, which has none.
INLINE bool gives_up_defects(Solver *s, bool is_stalled) {
  Progress *progress = &s->progress;
  const bool is_stuck = is_stalled || progress->poor_steps >= 15;
  if (!is_stuck || !s->has_defects || progress->is_single) return false;
  const real to_beat = is_stalled ? INFINITE : merit(s) + 10 * (merit_size(s) + s->gap);
  if (!adopt_rollout(s, s->plan.knot[0].z, SHOOT_SINGLE, to_beat)) return false;
  progress->is_single = true, progress->setbacks = progress->poor_steps = 0, s->mu = 0;
  return true;
}
#endif

#endif
