// How steep each row's penalty is. It is measured in a unit of its own, made of the sizes of the
// cost and of the row, so that neither the model's units nor a constant in its cost matter.
#ifndef CODEGEN_TRAJECTORY_PENALTIES_H
#define CODEGEN_TRAJECTORY_PENALTIES_H

#include "trajectory/lagrangian.h"

#if NG > 0

// How far rho may grow, before Quu loses the cost's own curvature to rounding.
#define RHO_RANGE (SINGLE_PRECISION ? REAL(1e5) : REAL(1e10))

INLINE real unit_rho(const Solver *s, int i, real cost_size) {
  const real size = s->penalties.row_size[i];
  return size > 0 ? clamp(REAL(0.3) * cost_size / size / size, REAL(1e-30), REAL(1e30)) : 0;
}

// A row holds to the tolerance, or to its own rounding if that is coarser.
INLINE bool is_met(const Solver *s, const Survey *survey, int i) {
  const real rounding = 16 * EPSILON * s->penalties.row_size[i];
  return !(survey->residual[i] > larger(s->options.constraint_tolerance, rounding));
}

INLINE void resurvey(Survey *survey, Solver *s) {
  s->is_expanded = false;
  survey_constraints(survey, s);
}

// Start again from no multipliers, and penalties of this many units.
OUTLINE void clear_multipliers(Solver *s, real steepness) {
  for (int k = 0; k <= s->plan.horizon; k++)
    memset(s->step[k].multiplier, 0, sizeof s->step[k].multiplier);
  for (int i = 0; i < NG; i++) {
    s->penalties.rho[i] = steepness * unit_rho(s, i, s->penalties.cost_size);
    s->last_residual[i] = INFINITE;
  }
  s->hopeless_updates = 0;
}

INLINE void forget_multipliers(Solver *s) {
  s->penalties = (Penalties){0};
  clear_multipliers(s, 0);
}

// Give a first penalty to each row whose size has now shown. A free duration would collapse
// under mild ones.
OUTLINE void measure_rows(Solver *s, Survey *survey) {
  Penalties *penalties = &s->penalties;
  bool is_changed = false;
  for (int i = 0; i < NG; i++) {
    const bool has_shown = survey->size[i] > s->options.constraint_tolerance;
    if (penalties->row_size[i] > 0 || !has_shown) continue;
    penalties->row_size[i] = survey->size[i], is_changed = true;
    penalties->rho[i] = (NFREE > 0 ? REAL(1e4) : 1) * unit_rho(s, i, penalties->cost_size);
  }
  if (is_changed) resurvey(survey, s);
}

// The cost's size is what a step promises with no penalties, which the last pass had.
OUTLINE void measure_penalties(Solver *s) {
  const real cost = magnitude(s->plan.cost), promise = s->sweep.decrement;
  real size = cost > 0 ? smaller(cost, promise) : promise;
  // A guess that is the cost's own minimum leaves little to go by. Too mild is the safe side.
  if (!(size > 0)) size = s->sweep.curvature[0] > 0 ? smaller(s->sweep.curvature[0], 1) : 1;
  s->penalties.cost_size = size;
  Survey survey;
  survey_constraints(&survey, s);
  measure_rows(s, &survey);
}

// A warm start steepens them after a jump in the cost. It also relaxes them, or disturbances would
// drive them up for good.
OUTLINE void renew_penalties(Solver *s) {
  Penalties *penalties = &s->penalties;
  const real cost = magnitude(s->plan.cost), jump = magnitude(s->plan.cost - s->last_cost);
  for (int i = 0; i < NG; i++) {
    const real least = 10 * unit_rho(s, i, smaller(jump, cost));
    const real most = 1000 * unit_rho(s, i, larger(penalties->cost_size, cost));
    penalties->rho[i] = clamp(penalties->rho[i], least, most);
  }
  s->hopeless_updates = 0;
  Survey survey;
  survey_constraints(&survey, s);
}

// m = y, and a higher penalty for each row whose residual is not falling fast. Where it does not
// fall at all, either the rows cannot hold, or the penalties are still too mild to move the plan.
// In that case the plan's response grows with them.
OUTLINE void update_multipliers(Solver *s, const Survey *survey, bool may_steepen) {
  Penalties *penalties = &s->penalties;
  Progress *progress = &s->progress;
  take_multipliers(s);
  const bool is_waking = progress->response > 3 * progress->last_response;
  progress->last_response = progress->response, progress->response = 0;
  const real cost_size = cost_at_stake(s);

  const bool dwarfs_cost = survey->dual_gain > REAL(1e5) * cost_size;
  const real fast = barrier_of(s) > 0 ? REAL(0.3) : REAL(0.1);
  bool is_hopeless = false, is_too_mild = false;
  for (int i = 0; i < NG; i++) {
    const real residual = survey->residual[i], last = s->last_residual[i];
    const real highest = RHO_RANGE * unit_rho(s, i, cost_size);
    if (may_steepen && !is_met(s, survey, i) && residual > fast * last) {
      const bool is_stuck = residual > REAL(0.99) * last;
      is_hopeless |= is_stuck && (2 * penalties->rho[i] >= highest || dwarfs_cost);
      is_too_mild |= is_stuck && is_waking && residual > REAL(0.99) * penalties->row_size[i];
      penalties->rho[i] = smaller(10 * penalties->rho[i], highest);
    }
    s->last_residual[i] = residual;
  }
  if (is_too_mild) {
    penalties->cost_size = 100 * cost_size;
    for (int i = 0; i < NG; i++) penalties->rho[i] *= 10;
  }
  s->hopeless_updates = is_hopeless ? s->hopeless_updates + !is_too_mild : 0;
}

// Steep penalties allow only short steps along a curved constraint, or up to a slack one.
OUTLINE void relax_penalties(Solver *s, Survey *survey) {
  real *rho = s->penalties.rho;
  const real fewest_units = barrier_of(s) > 0 ? REAL(1e-6) : 1;
  for (int i = 0; i < NG; i++) {
    const real mildest = fewest_units * unit_rho(s, i, s->penalties.cost_size);
    rho[i] = larger(rho[i] / 3, smaller(rho[i], mildest));
  }
  resurvey(survey, s);
}

#endif

#endif
