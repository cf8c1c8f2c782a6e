// Bounds and inequalities have corners, on which steps can jam: a clamped control or a row that a
// step awakens is not in the expansion. A solve that jams adds -tau log(slack) for each of them, as
// an interior-point method does, and then takes tau to zero.
//
// Just after tau falls, the curvature is still that of the old tau. That makes the step follow the
// path of the minima, where the new curvature would overshoot.
#ifndef CODEGEN_TRAJECTORY_BARRIER_H
#define CODEGEN_TRAJECTORY_BARRIER_H

#include "trajectory/state.h"

// A limit this far away stands for none.
#define FAR REAL(1e15)

// The y > 0 with y - c / y = x, which tends to max(x, 0) as c does to 0.
INLINE vreal rounded_ramp(vreal x, real c) {
  const vreal size = vsmaller(vfabs(x), splat(FAR));
  const vreal sum = size + vsqrt(size * size + 4 * larger(c, SMALLEST));
  return choose(x > 0, sum / 2, vlarger(2 * c / sum, splat(SMALLEST)));
}

INLINE vreal ramp_slope(vreal x, real c) {
  const vreal y = rounded_ramp(x, c);
  return y * y / (y * y + larger(c, SMALLEST));
}

// The room between a control and a bound. It is never 0, so that a bound may be touched.
INLINE vreal slack(vreal distance, real bound) {
  return distance + (EPSILON * magnitude(bound) + 1 / FAR);
}

INLINE bool has_barrier(real bound, real other) { return magnitude(bound) < FAR && bound != other; }

// Keep the controls u from leaping onto their bounds, and return the barrier there.
OUTLINE vreal keep_inside(vreal u[NU], const Solver *s, const Knot *knot) {
  vreal sum = splat(0);
  for (int a = 0; a < NU; a++) {
    const real at = knot->z[NX + a], low = knot->u_min[a], high = knot->u_max[a];
    const bool has_low = has_barrier(low, high), has_high = has_barrier(high, low);
    if (has_low) u[a] = vlarger(splat(low + REAL(0.01) * (at - low)), u[a]);
    if (has_high) u[a] = vsmaller(splat(high - REAL(0.01) * (high - at)), u[a]);
    if (!has_low && !has_high) continue;
    const vreal below = has_low ? slack(u[a] - low, low) : splat(1);
    sum += vlog(has_high ? below * slack(high - u[a], high) : below);
  }
  return -s->barrier * sum;
}

// The bounds' barrier along the plan.
OUTLINE real plan_barrier(const Solver *s) {
  vreal sum = splat(0), u[NU];
  for (int k = 0; k < s->plan.horizon && barrier_of(s) > 0; k++) {
    for (int a = 0; a < NU; a++) u[a] = splat(s->plan.knot[k].z[NX + a]);
    sum += keep_inside(u, s, &s->plan.knot[k]);
  }
  return LANE(sum, 0);
}

// Add its slope and curvature to a stage's QP.
OUTLINE void add_barrier(BoxQp *qp, const Solver *s, const real u[NU], const real low[NU],
                         const real high[NU]) {
  for (int a = 0; a < NU; a++) {
    for (int side = -1; side <= 1; side += 2) {
      const real bound = side < 0 ? low[a] : high[a];
      if (!has_barrier(bound, side < 0 ? high[a] : low[a])) continue;
      const vreal room = slack(splat(magnitude(bound - u[a])), bound);
      const real nearness = 1 / LANE(room, 0);
      qp->g[a] += (real)side * s->barrier * nearness;
      qp->H[a][a] += s->old_barrier * nearness * nearness;
    }
  }
}

INLINE bool has_bounds(const Plan *plan) {
  bool is_bounded = false;
  for (int a = 0; a < NU; a++)
    is_bounded |= plan->knot[0].u_min[a] > -FAR || plan->knot[0].u_max[a] < FAR;
  return is_bounded;
}

// Move the plan's controls off their bounds, by a share of the range that they use.
COLD void step_inside(Plan *plan) {
  for (int a = 0; a < NU; a++) {
    real least = INFINITE, most = -INFINITE;
    for (int k = 0; k < plan->horizon; k++) {
      const real u = plan->knot[k].z[NX + a];
      least = smaller(least, u), most = larger(most, u);
    }
    const real used = most > least ? most - least : larger(magnitude(most), 1);
    for (int k = 0; k < plan->horizon; k++) {
      Knot *knot = &plan->knot[k];
      const real margin = REAL(0.01) * smaller(used, knot->u_max[a] - knot->u_min[a]);
      knot->z[NX + a] = clamp(knot->z[NX + a], knot->u_min[a] + margin, knot->u_max[a] - margin);
    }
  }
}

#endif
