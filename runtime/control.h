// What every solver does around its own work, for one solve and for a step of receding horizon.
//
// Include this after a solver, which has a `Solver` with a `plan`, and:
//   solver_restart   forget all but the options
//   solver_shift     move what it knows one stage on
//   solver_begin     start from a state; returns STATUS_RUNNING if there is work to do
//   solver_iterate   a bounded piece of work; returns STATUS_RUNNING if there is more
//   solver_finish    complete the plan, and return the final status
#ifndef CODEGEN_CONTROL_H
#define CODEGEN_CONTROL_H

// Start from x with the plan as it stands.
OUTLINE Status begin(Solver *s, const real x[NX_MODEL]) {
  Plan *plan = &s->plan;
  const Status status = plan->is_changed ? update_bounds(plan) : STATUS_RUNNING;
  plan->iterations = 0;
  plan->fallback_cost = plan->cost;
  plan->cost = plan->violation = NOT_A_NUMBER;
  for (int k = 0; k < plan->horizon; k++) {
    Knot *knot = &plan->knot[k];
    for (int a = 0; a < NU; a++)
      knot->z[NX + a] = clamp(knot->z[NX + a], knot->u_min[a], knot->u_max[a]);
  }
  keep_as_fallback(plan);
  plan->has_fallback = plan->is_usable;
  if (status != STATUS_RUNNING) return status;
  for (int i = 0; i < NX_MODEL; i++)
    if (!is_finite(x[i])) return fail(plan, STATUS_BAD_STATE, PART_DYNAMICS, 0, i);
  const Status begun = solver_begin(s, x);
  plan->is_changed = false;
  return begun;
}

// Whether the last state was an outlier: x lies far nearer to the plan that was made without it.
// Two plans that start with the same saturated control differ there only by rounding.
INLINE bool was_misled(const Plan *plan, const real x[NX_MODEL]) {
  real off_plan = 0, off_fallback = 0, rounding = 0;
  for (int i = 0; i < NX_MODEL; i++) {
    off_plan += magnitude(x[i] - plan->knot[0].z[i]);
    off_fallback += magnitude(x[i] - plan->knot[0].fallback[i]);
    rounding += 4 * EPSILON * magnitude(x[i]);
  }
  // The outlier's own control pushed the state off both, so a leap in the cost lowers the bar.
  const bool has_leapt = magnitude(plan->cost) > 30 * magnitude(plan->fallback_cost);
  return plan->has_fallback && off_plan > (has_leapt ? 3 : 30) * (off_fallback + rounding);
}

// A step of receding horizon starts from the last plan, if there is one.
INLINE Status begin_control(Solver *s, const real x[NX_MODEL], bool shift) {
  if (!s->plan.is_usable) solver_restart(s);
  else if (shift) solver_shift(s);
  if (was_misled(&s->plan, x)) restore_plan(&s->plan);
  return begin(s, x);
}

INLINE Status finish(Solver *s, Status status) {
  if (status != STATUS_BAD_STATE && status != STATUS_BAD_BOUNDS) status = solver_finish(s, status);
  if (!is_failure(status)) s->plan.is_usable = true, s->plan.is_restored = false;
  return status;
}

// Set the control to apply. After a failure it comes from the last good plan, which then goes on.
OUTLINE Status finish_control(real u[NU], Solver *s, Status status) {
  Plan *plan = &s->plan;
  status = finish(s, status);
  if (is_failure(status) && status != STATUS_BAD_STATE) {
    const bool had_plan = plan->is_usable;
    solver_restart(s);
    restore_plan(plan);
    plan->is_usable = had_plan;
  }
  copy(u, plan->knot[0].z + NX, NU);
  return status;
}

#endif
