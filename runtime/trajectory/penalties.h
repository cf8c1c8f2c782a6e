// How steep each row's penalty is. It is measured in a unit of its own, made of the sizes of the
// cost and of the row, so that neither the model's units nor a constant in its cost matter.
#ifndef CODEGEN_TRAJECTORY_PENALTIES_H
#define CODEGEN_TRAJECTORY_PENALTIES_H

#include "trajectory/row_sizes.h"

#if NG > 0

// How far rho may grow, before Quu loses the cost's own curvature to rounding.
#define RHO_RANGE (SINGLE_PRECISION ? REAL(1e5) : REAL(1e10))

INLINE real rho_for(const Solver *s, real cost_size, real row_size) {
  if (row_size == 0) return 0;
  const real stake = larger(cost_size, s->penalties.least_cost);
  return clamp(REAL(0.3) * stake / row_size / row_size, REAL(1e-25), REAL(1e30));
}

// A small size may only mean that the plan rests beside its limit. Too mild is the safe side, since
// penalties grow by themselves.
INLINE real unit_rho(const Solver *s, int i) {
  const real size = s->penalties.row_size[i];
  return rho_for(s, s->penalties.cost_size, size > 0 ? larger(size, 1) : 0);
}

// A row holds to the tolerance, or to its own rounding if that is coarser.
OUTLINE bool is_met(const Solver *s, const Survey *survey, int i) {
  const real residual = survey->residual[i];
  if (!(residual > s->options.constraint_tolerance)) return true;
  if (residual > 16 * EPSILON * s->penalties.row_size[i]) return false;
  for (int k = 0; k <= s->plan.horizon; k++)
    for (int j = 0; j < NZ; j++)
      if (residual <= 16 * EPSILON * magnitude(s->plan.knot[k].z[j])) return true;
  return false;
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
    s->penalties.rho[i] = steepness * unit_rho(s, i);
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
OUTLINE void admit_rows(Solver *s) {
  Penalties *penalties = &s->penalties;
  RowSizes found;
  measure_rows(&found, s);
  for (int i = 0; i < NG; i++) {
    if (penalties->row_size[i] > 0) continue;
    penalties->row_size[i] = found.size[i], penalties->is_active[i] = found.is_active[i];
    penalties->rho[i] = (NFREE > 0 ? REAL(1e4) : 1) * unit_rho(s, i);
  }
}

// The cost's size is what a step promises with no penalties, which the last pass had.
OUTLINE void measure_penalties(Solver *s) {
  const real cost = magnitude(s->plan.cost), promise = s->sweep.decrement;
  const real size = cost > 0 ? smaller(cost, promise) : promise, curvature = s->sweep.curvature[0];
  s->penalties.cost_size = larger(size, SMALLEST);
  s->penalties.least_cost = curvature > 0 ? smaller(curvature, 1) : size > 0 ? 0 : 1;
  admit_rows(s);
  Survey survey;
  resurvey(&survey, s);
}

// A warm start follows the sizes as they change, and brings the penalties back into their range, or
// disturbances would drive them up for good. A row that rides its limit keeps the size that it had.
OUTLINE void renew_penalties(Solver *s) {
  Penalties *penalties = &s->penalties;
  const real cost = magnitude(s->plan.cost), jump = magnitude(s->plan.cost - s->last_cost);
  const bool follows_outlier = magnitude(s->last_cost) > 100 * cost;
  const real most_cost = follows_outlier ? cost : larger(cost, penalties->cost_size / 2);
  penalties->cost_size = larger(smaller(penalties->cost_size + jump, most_cost), SMALLEST);
  RowSizes found;
  measure_rows(&found, s);
  for (int i = 0; i < NG; i++) {
    const real old = penalties->row_size[i];
    const bool rides = found.is_active[i] && penalties->is_active[i] && !follows_outlier && old > 0;
    const real size = rides ? clamp(found.size[i], old, 10 * old) : found.size[i];
    if (size > 0) penalties->row_size[i] = size;
    penalties->is_active[i] = found.is_active[i];
    // Near its limit a curved row, such as a squared distance, is much smaller than its travel.
    const real near = larger(penalties->row_size[i] / 30, smaller(penalties->row_size[i], 1));
    const real most = 1000 * rho_for(s, penalties->cost_size, near);
    penalties->rho[i] = clamp(penalties->rho[i], 10 * unit_rho(s, i), most);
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
    if (may_steepen && !is_met(s, survey, i) && residual > fast * last) {
      const bool is_stuck = residual > REAL(0.99) * last;
      // A row that was measured far from its limit shows its true size once it is broken.
      const real apparent = larger(10 * residual, 1);
      if (is_stuck) penalties->row_size[i] = smaller(penalties->row_size[i], apparent);
      const real highest = RHO_RANGE * rho_for(s, cost_size, penalties->row_size[i]);
      is_hopeless |= is_stuck && (2 * penalties->rho[i] >= highest || dwarfs_cost);
      is_too_mild |= is_stuck && is_waking && residual > REAL(0.99) * penalties->row_size[i];
      penalties->rho[i] = clamp(10 * penalties->rho[i], unit_rho(s, i), highest);
    }
    s->last_residual[i] = residual;
  }
  if (is_too_mild) {
    penalties->cost_size = 100 * cost_size;
    for (int i = 0; i < NG; i++) penalties->rho[i] *= 10;
  }
  s->hopeless_updates = is_hopeless ? s->hopeless_updates + !is_too_mild : 0;
}

// Very steep penalties hide the cost from a step. Returns whether there were any, and relaxes them.
OUTLINE bool relax_steepest(Solver *s) {
  Penalties *penalties = &s->penalties;
  const real cost_size = smaller(cost_at_stake(s), magnitude(s->plan.cost));
  bool is_relaxed = false;
  for (int i = 0; i < NG; i++) {
    const real steep = RHO_RANGE / 10 * rho_for(s, cost_size, penalties->row_size[i]);
    if (penalties->rho[i] > steep) penalties->rho[i] = steep / 1000, is_relaxed = true;
  }
  return is_relaxed;
}

// Steep penalties allow only short steps along a curved constraint, or up to a slack one.
OUTLINE void relax_penalties(Solver *s, Survey *survey) {
  real *rho = s->penalties.rho;
  const real fewest_units = barrier_of(s) > 0 ? REAL(1e-6) : 1;
  for (int i = 0; i < NG; i++) {
    const real mildest = fewest_units * unit_rho(s, i);
    rho[i] = larger(rho[i] / 3, smaller(rho[i], mildest));
  }
  resurvey(survey, s);
}

#endif

#endif
