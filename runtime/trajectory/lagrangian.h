// Constraints by an augmented Lagrangian. A row g with multiplier m and penalty rho adds
//
//   y g - (y - m)^2 / (2 rho)      with      y = clamp(m + rho g, lowest, price)
//
// to the cost, where `lowest` is 0, or -price for an equality. Its slope in g is y, which becomes
// the next multiplier. A finite price makes the row soft, since no multiplier can exceed it.
#ifndef CODEGEN_TRAJECTORY_LAGRANGIAN_H
#define CODEGEN_TRAJECTORY_LAGRANGIAN_H

#include "trajectory/barrier.h"

#if NG > 0

// A row's penalty, with its slope and curvature in g.
typedef struct {
  vreal value, y, w;
} Term;

// The term under a barrier -tau log(slack), which rounds the corners of the clamp.
OUTLINE void smooth_term(Term *term, const Solver *s, vreal g, vreal price, vreal m, real rho) {
  const real tau = s->barrier, old_tau = s->old_barrier;
  const vreal pull = m + rho * g, y = rounded_ramp(pull, rho * tau);
  term->value = (y - m) * (y + m) * (1 / (2 * rho)) + tau * vlog(y * (1 / rho));
  term->y = y, term->w = rho * ramp_slope(pull, rho * old_tau);
  if (!any(price <= LARGEST)) return;

  const vreal beyond = rounded_ramp(pull - price, rho * tau);
  term->value -= beyond * beyond * (1 / (2 * rho)) + tau * vlog(beyond * (1 / rho));
  term->y -= beyond, term->w -= rho * ramp_slope(pull - price, rho * old_tau);
}

INLINE Term row_term(const Solver *s, vreal g, vreal price, vreal m, int i) {
  const real rho = s->penalties.rho[i];
  const vreal broken = breach(g, i);
  const vmask is_defined = (g == g) & (broken <= LARGEST);
  Term term = {choose(is_defined, splat(0), splat(NOT_A_NUMBER)), splat(0), splat(0)};
  if (rho == 0) return term;  // until the row's size shows
#if USES_BARRIER
  if (barrier_of(s) > 0 && !is_equality[i]) {
    Term smooth;
    smooth_term(&smooth, s, g, price, m, rho);
    return smooth;
  }
#endif
  const vreal lowest = is_equality[i] ? -price : splat(0);
  const vreal y = term.y = vclamp(m + rho * g, lowest, price);
  term.value = y * g - (y - m) * ((y - m) * (1 / (2 * rho)));
  term.w = choose((y > lowest) & (y < price), splat(rho), splat(0));
  return term;
}

// The penalty of rows first..last-1 at knot k, with g and price starting at row `first`.
INLINE vreal knot_penalty(const Solver *s, int k, const vreal *g, const vreal *price, int first,
                          int last) {
  vreal sum = splat(0);
  for (int i = first; i < last; i++) {
    if (k == 0 && i >= NG_CONTROL) break;
    sum += row_term(s, g[i - first], price[i - first], splat(s->step[k].multiplier[i]), i).value;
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

// The knots at which row i applies.
INLINE int first_knot(int i, int N) { return i < NG_CONTROL ? 0 : i < NG_STAGE ? 1 : N; }
INLINE int last_knot(int i, int N) { return i < NG_CONTROL ? N - 1 : N; }

// All rows at a block of knots. They read 0 where they do not apply.
typedef struct {
  vreal g[NG], price[NG], m[NG], y[NG], w[NG];
  vreal penalty;
} Rows;

OUTLINE void load_rows(Rows *rows, const Solver *s, int first) {
  const int N = s->plan.horizon;
  block_constraints(rows->g, rows->price, &s->plan, first);
  for (int lane = 0; lane < LANES; lane++) {
    const int k = first + lane;
    for (int i = 0; i < NG; i++) LANE(rows->m[i], lane) = k <= N ? s->step[k].multiplier[i] : 0;
  }
  const vreal k = (real)first + lane_numbers();
  rows->penalty = splat(0);
  for (int i = 0; i < NG; i++) {
    const real from = (real)first_knot(i, N), to = (real)last_knot(i, N);
    const vmask applies = (k >= from) & (k <= to);
    const Term term = row_term(s, rows->g[i], rows->price[i], rows->m[i], i);
    rows->y[i] = choose(applies, term.y, splat(0)), rows->w[i] = choose(applies, term.w, splat(0));
    rows->penalty += choose(applies, term.value, splat(0));
  }
}

typedef struct {
  real residual[NG];  // the largest |y - m| / rho, which is zero at a feasible, complementary point
  real dual_gain;     // what an update of the multipliers would add to the merit
  bool has_new_row;   // that has left 0, and has no penalty yet
} Survey;

// Also brings the penalty and the plan's violation up to date.
OUTLINE void survey_constraints(Survey *survey, Solver *s) {
  vreal residual[NG];
  vreal gain = splat(0), penalty = splat(0), violation = splat(s->plan.violation);
  for (int i = 0; i < NG; i++) residual[i] = splat(0);
  survey->has_new_row = false;
  for (int first = 0; first <= s->plan.horizon; first += LANES) {
    Rows rows;
    load_rows(&rows, s, first);
    penalty += rows.penalty;
    for (int i = 0; i < NG; i++) {
      const real rho = s->penalties.rho[i];
      const vreal change = rows.y[i] - rows.m[i], shortfall = change * (rho > 0 ? 1 / rho : 0);
      residual[i] = vlarger(residual[i], vfabs(shortfall));
      const vreal size = vfabs(rows.g[i]);
      const vmask shows = (size > s->options.constraint_tolerance) & (rows.g[i] > -FAR);
      survey->has_new_row |= rho == 0 && any(shows);
      const vreal if_hard = choose(rows.price[i] > LARGEST, breach(rows.g[i], i), splat(0));
      violation = vlarger(violation, if_hard);
      gain += change * shortfall;
    }
  }
  s->plan.violation = lane_max(violation);
  s->penalty = lane_sum(penalty);
#if USES_BARRIER
  s->penalty += plan_barrier(s);
#endif
  survey->dual_gain = lane_sum(gain);
  for (int i = 0; i < NG; i++) survey->residual[i] = lane_max(residual[i]);
}

// m = y
OUTLINE void take_multipliers(Solver *s) {
  for (int first = 0; first <= s->plan.horizon; first += LANES) {
    Rows rows;
    load_rows(&rows, s, first);
    for (int lane = 0; lane < LANES && first + lane <= s->plan.horizon; lane++)
      for (int i = 0; i < NG; i++) s->step[first + lane].multiplier[i] = LANE(rows.y[i], lane);
  }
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
