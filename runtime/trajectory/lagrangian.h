// Constraints by an augmented Lagrangian. A row g with multiplier m and penalty rho adds
//
//   y g - (y - m)^2 / (2 rho)      with      y = clamp(m + rho g, lowest, price)
//
// to the cost, where `lowest` is 0, or -price for an equality. Its slope in g is y, which becomes
// the next multiplier. A finite price makes the row soft, since no multiplier can exceed it.
#ifndef CODEGEN_TRAJECTORY_LAGRANGIAN_H
#define CODEGEN_TRAJECTORY_LAGRANGIAN_H

#include "trajectory/state.h"

#if NG > 0

#define RHO_GROWTH 10
// How far rho may grow, before Quu loses the cost's own curvature to rounding.
#define RHO_RANGE (SINGLE_PRECISION ? REAL(1e5) : REAL(1e10))

INLINE real rho_scale(const Solver *s) {
  return larger(s->first_rho, REAL(0.01) * magnitude(s->plan.cost));
}

INLINE vreal next_multiplier(vreal g, vreal price, vreal m, real rho, int i) {
  return vclamp(m + rho * g, is_equality[i] ? -price : splat(0), price);
}

INLINE vreal penalty_term(vreal g, vreal y, vreal m, real rho) {
  return y * g - (y - m) * (y - m) * (1 / (2 * rho));
}

// The penalty of rows first..last-1 at knot k, with g and price starting at row `first`.
INLINE vreal knot_penalty(const Solver *s, int k, const vreal *g, const vreal *price, int first,
                          int last) {
  vreal sum = splat(0);
  for (int i = first; i < last; i++) {
    const vreal m = splat(s->step[k].multiplier[i]);
    const vreal y = next_multiplier(g[i - first], price[i - first], m, s->rho[i], i);
    sum += penalty_term(g[i - first], y, m, s->rho[i]);
  }
  return sum;
}

INLINE vreal stage_penalty(const Solver *s, int k, const vreal z[NZ], const vreal p[P_SIZE]) {
  vreal g[SOME(NG_STAGE)], price[SOME(NG_STAGE)];
  model_constraints(g, price, z, p);
  return knot_penalty(s, k, g, price, 0, NG_STAGE);
}

INLINE vreal terminal_penalty(const Solver *s, const vreal z[NZ], const vreal p[P_SIZE]) {
  vreal g[SOME(NG - NG_CONTROL)], price[SOME(NG - NG_CONTROL)];
  model_terminal_constraints(g, price, z, p);
  return knot_penalty(s, s->plan.horizon, g, price, NG_CONTROL, NG);
}

typedef struct {
  vreal g[NG], price[NG], m[NG], y[NG];
  vreal w[NG];  // the slope of y in g
} Rows;

OUTLINE void load_rows(Rows *rows, const Solver *s, int first) {
  const vreal *price = rows->price;
  block_constraints(rows->g, rows->price, &s->plan, first);
  for (int lane = 0; lane < LANES; lane++) {
    const int k = first + lane;
    for (int i = 0; i < NG; i++)
      LANE(rows->m[i], lane) = k <= s->plan.horizon ? s->step[k].multiplier[i] : 0;
  }
  for (int i = 0; i < NG; i++) {
    const vreal y = rows->y[i] = next_multiplier(rows->g[i], price[i], rows->m[i], s->rho[i], i);
    const vreal lowest = is_equality[i] ? -price[i] : splat(0);
    rows->w[i] = choose((y > lowest) & (y < price[i]), splat(s->rho[i]), splat(0));
  }
}

typedef struct {
  real residual[NG];  // the largest |y - m| / rho, which is zero at a feasible, complementary point
  real worst;
  real dual_gain;  // what an update of the multipliers would add to the merit
} Survey;

// Also brings the penalty and the plan's violation up to date.
OUTLINE void survey_constraints(Survey *survey, Solver *s) {
  vreal residual[NG], gain = splat(0), penalty = splat(0), violation = splat(s->plan.violation);
  memset(residual, 0, sizeof residual);
  for (int first = 0; first <= s->plan.horizon; first += LANES) {
    Rows rows;
    load_rows(&rows, s, first);
    for (int i = 0; i < NG; i++) {
      const vreal change = rows.y[i] - rows.m[i];
      residual[i] = vlarger(residual[i], vfabs(change));
      const vreal if_hard = choose(rows.price[i] > LARGEST, breach(rows.g[i], i), splat(0));
      violation = vlarger(violation, if_hard);
      gain += change * change * (1 / s->rho[i]);
      penalty += penalty_term(rows.g[i], rows.y[i], rows.m[i], s->rho[i]);
    }
  }
  s->plan.violation = lane_max(violation);
  survey->worst = 0, survey->dual_gain = lane_sum(gain), s->penalty = lane_sum(penalty);
  for (int i = 0; i < NG; i++) {
    survey->residual[i] = lane_max(residual[i]) / s->rho[i];
    survey->worst = larger(survey->worst, survey->residual[i]);
  }
}

// m = y, and a higher penalty for each row whose residual is not falling fast.
OUTLINE void update_multipliers(Solver *s, Survey *survey) {
  for (int first = 0; first <= s->plan.horizon; first += LANES) {
    Rows rows;
    load_rows(&rows, s, first);
    for (int lane = 0; lane < LANES && first + lane <= s->plan.horizon; lane++)
      for (int i = 0; i < NG; i++) s->step[first + lane].multiplier[i] = LANE(rows.y[i], lane);
  }

  const real highest_rho = RHO_RANGE * rho_scale(s);
  bool is_hopeless = false;
  for (int i = 0; i < NG; i++) {
    const real residual = survey->residual[i], last = s->last_residual[i];
    if (residual > s->options.constraint_tolerance && residual > last * REAL(0.1)) {
      is_hopeless |= 2 * s->rho[i] >= highest_rho && residual > last * REAL(0.99);
      s->rho[i] = smaller(s->rho[i] * RHO_GROWTH, highest_rho);
    }
    s->last_residual[i] = residual;
  }
  s->hopeless_updates = is_hopeless ? s->hopeless_updates + 1 : 0;
  s->is_expanded = false;
  survey_constraints(survey, s);
}

// Steep penalties allow only short steps along a curved constraint, or up to a slack one.
OUTLINE void relax_penalties(Solver *s, Survey *survey) {
  for (int i = 0; i < NG; i++) s->rho[i] = larger(s->rho[i] / 3, smaller(s->rho[i], s->first_rho));
  s->is_expanded = false;
  survey_constraints(survey, s);
}

OUTLINE void forget_multipliers(Solver *s) {
  for (int k = 0; k <= s->plan.horizon; k++)
    memset(s->step[k].multiplier, 0, sizeof s->step[k].multiplier);
  for (int i = 0; i < NG; i++) s->rho[i] = 1, s->last_residual[i] = INFINITE;
  s->first_rho = 0, s->hopeless_updates = 0;
}

// The first penalties follow the scale of the first plan's cost. Later solves relax them again, or
// disturbances would drive them up for good.
OUTLINE void prepare_penalties(Solver *s, int retries) {
  Survey survey;
  real steepest = 1000;
  for (int i = 0; i < retries; i++) steepest = smaller(30 * steepest, RHO_RANGE);
  if (s->first_rho == 0) {
    survey_constraints(&survey, s);
    s->first_rho = REAL(0.01) * larger(magnitude(s->plan.cost), 1) / larger(survey.dual_gain, 1);
    for (int i = 0; i < NG; i++) s->rho[i] = retries ? INFINITE : s->first_rho;
  }
  for (int i = 0; i < NG; i++) s->rho[i] = smaller(s->rho[i], steepest * rho_scale(s));
  s->hopeless_updates = 0;
  survey_constraints(&survey, s);
}

OUTLINE void shift_multipliers(Solver *s) {
  const int N = s->plan.horizon;
  for (int k = 0; k < N; k++) {
    Step *step = &s->step[k];
    // The last stage keeps those of its control rows, and no state row applies at the first.
    for (int i = k + 1 < N ? 0 : NG_CONTROL; i < NG_STAGE; i++) {
      const bool applies = k > 0 || i < NG_CONTROL;
      step->multiplier[i] = applies ? step[1].multiplier[i] : 0;
      step->fallback_multiplier[i] = applies ? step[1].fallback_multiplier[i] : 0;
    }
  }
}

#endif

#endif
