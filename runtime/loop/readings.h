// What a step makes of a state that is far from its prediction: a wrapped angle, one wrong reading,
// or the end of a burst of them. Anything else is a real jump.
#ifndef CODEGEN_LOOP_READINGS_H
#define CODEGEN_LOOP_READINGS_H

#include "plan.h"

// One distance is far beyond another at this ratio, or at the second where the cost leapt too.
#define FAR_BEYOND 30
#define BEYOND 3
// The usual cost follows the plans' by at most these factors a step. A state is far better than
// another if it is this many times cheaper.
#define COST_FADE REAL(0.9)
#define COST_RISE REAL(1.5)
#define CHEAPER 10

// The model repeats with each whole turn of these states, so the plan may follow the reading's.
INLINE void unwrap_angles(Plan *plan, const real x[NX_USER]) {
#if NANGLES > 0
  for (int n = 0; n < NANGLES; n++) {
    const int i = angle_index[n];
    const real move = whole_turns(x[i] - plan->knot[0].z[i]);
    if (move == 0 || !is_finite(move)) continue;
    for (int k = 0; k <= plan->horizon; k++)
      plan->knot[k].z[i] += move, plan->knot[k].fallback[i] += move;
  }
#else
  (void)plan, (void)x;
#endif
}

OUTLINE real distance(const real x[NX_USER], const real y[NX_USER]) {
  real sum = 0;
  UNROLL_BY(1) for (int i = 0; i < NX_USER; i++) sum += magnitude(x[i] - y[i]);
  return sum;
}

// `error` is by how much the plan missed it.
INLINE void trust_reading(Plan *plan, const real x[NX_USER], real error) {
  copy(plan->trusted.x, x, NX_USER);
  plan->trusted.error = error, plan->trusted.age = 0;
}

// Distances mix the states' units, so the cost has a say too: whether it leapt some steps ago, and
// x is now far better than the plan expects.
INLINE bool has_cost_come_back(Plan *plan, const real x[NX_USER]) {
  const real cost = magnitude(plan->cost), usual = plan->trusted.cost;
  plan->trusted.cost = usual > 0 ? clamp(cost, COST_FADE * usual, COST_RISE * usual) : cost;
  return cost > FAR_BEYOND * usual && usual > 0 &&
         cost_of_staying(plan, plan->knot[0].z) > CHEAPER * magnitude(cost_of_staying(plan, x));
}

// A wrong reading cannot be told from a jump until the state comes back. If it comes back to the
// plan that was made before, that plan goes on. If it comes back later, to near the last state
// before the jump or to near the origin, nothing of the plan is worth keeping.
INLINE void screen_reading(Plan *plan, const real x[NX_USER]) {
  Trusted *trusted = &plan->trusted;
  const real *predicted = plan->knot[0].z, off_plan = distance(x, predicted);
  if (!is_finite(off_plan)) return;
  real size = 0;
  for (int i = 0; i < NX_USER; i++) size += magnitude(x[i]);
  // Two plans that start with the same saturated control differ there only by rounding.
  const real rounding = 4 * EPSILON * size;
  // An outlier's own control pushed the state off both plans, so a leap in the cost lowers the bar.
  const bool has_leapt = magnitude(plan->cost) > FAR_BEYOND * magnitude(plan->fallback_cost);
  const real off_fallback = distance(x, plan->knot[0].fallback) + rounding;
  const real usual = trusted->error + distance(predicted, trusted->x) + rounding;
  const bool is_suspect = trusted->age > 0 || off_plan > FAR_BEYOND * usual;
  const real off_trusted = smaller(distance(x, trusted->x), size) + rounding;
  const bool is_back = has_cost_come_back(plan, x);

  if (plan->has_fallback && off_plan > (has_leapt ? BEYOND : FAR_BEYOND) * off_fallback)
    restore_plan(plan);
  else if (is_back || (is_suspect && off_plan > FAR_BEYOND * off_trusted)) plan->is_usable = false;
  else if (is_suspect && trusted->age++ < plan->horizon) return;
  trust_reading(plan, x, smaller(off_plan, off_fallback));
}

#endif
