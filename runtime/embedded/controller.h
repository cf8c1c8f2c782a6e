// Receding horizon in firmware: a fixed horizon, and a bounded number of iterations in each call.
#ifndef CODEGEN_EMBEDDED_CONTROLLER_H
#define CODEGEN_EMBEDDED_CONTROLLER_H

// Include this after a solver.

#include "control.h"

typedef struct {
  Solver solver;
  int max_iterations;
  bool shift;
  bool is_converged;
  bool is_prepared;  // the next call starts from the plan as it stands
} Controller;

// Constant rows of `width` values, of which the last stands for all later stages.
typedef struct {
  const real *values;
  int count;
} StageTable;

INLINE const real *row_for_stage(StageTable table, int k, int width) {
  return table.values + (k < table.count ? k : table.count - 1) * width;
}

OUTLINE void controller_init(Controller *c, const real *parameters, StageTable stage_parameters,
                             StageTable guess) {
  Plan *plan = &c->solver.plan;
  memset(c, 0, sizeof *c);
  plan->horizon = HORIZON, plan->is_changed = true;
  copy(plan->p, parameters, NP);
  for (int k = 0; k <= HORIZON; k++) {
    copy(plan->knot[k].q, row_for_stage(stage_parameters, k, NQ), NQ);
    if (k < HORIZON) copy(plan->knot[k].guess, row_for_stage(guess, k, NU), NU);
  }
  solver_init(&c->solver);
  update_bounds(plan);
}

OUTLINE void controller_reset(Controller *c) {
  solver_restart(&c->solver);
  c->is_converged = c->is_prepared = false;
}

INLINE Status controller_step(real u[NU], Controller *c, const real x[NX_MODEL]) {
  Solver *s = &c->solver;
  allow_iterations(&s->plan, c->max_iterations, true);
  Status status = c->is_prepared ? begin(s, x) : begin_control(s, x, c->shift);
  while (status == STATUS_RUNNING) {
    status = solver_iterate(s);
    if (status == STATUS_RUNNING && s->plan.iterations >= c->max_iterations)
      status = STATUS_MAX_ITERATIONS;
  }
  status = finish_control(u, s, status);
  c->is_converged = status == STATUS_CONVERGED, c->is_prepared = false;
  return status;
}

INLINE void store_parameter(Plan *plan, int offset, const real *value, int size) {
  copy(plan->p + offset, value, size);
  plan->is_changed = true;
}

INLINE void store_stage_parameter(Plan *plan, int offset, const real *rows, int size) {
  for (int k = 0; k <= HORIZON; k++) copy(plan->knot[k].q + offset, rows + k * size, size);
  plan->is_changed = true;
}

INLINE void store_time(Plan *plan, real t) {
  plan->is_changed |= plan->start_time != t;
  plan->start_time = t;
}

// A guess is also what a failure falls back on, so only its finite entries are taken.
INLINE void store_guess(Controller *c, const real *rows) {
  Plan *plan = &c->solver.plan;
  for (int k = 0; k < HORIZON; k++) {
    for (int a = 0; a < NU; a++) {
      const real u = rows[k * NU + a];
      if (is_finite(u)) plan->knot[k].guess[a] = u;
      plan->knot[k].z[NX + a] = plan->knot[k].guess[a];
    }
  }
  if (!c->is_prepared) controller_reset(c);
}

// u = clamp(u_plan + K dx) at the plan's first stage, or u_plan alone if that is not finite.
INLINE void apply_feedback(real u[NU], const Knot *knot, const real x[NX_MODEL]) {
  for (int a = 0; a < NU; a++) {
    real sum = knot->z[NX + a];
    for (int i = 0; i < NX_MODEL; i++) sum += knot->K[a][i] * (x[i] - knot->z[i]);
    u[a] = clamp(is_finite(sum) ? sum : knot->z[NX + a], knot->u_min[a], knot->u_max[a]);
  }
}

// The model's first stage, with the free parameters as the plan has them. `next` may be `x`.
INLINE void predict(real *next, Plan *plan, const real *x, const real u[NU]) {
  real z[NZ], p[P_SIZE], f[NX], l;
  copy(z, plan->knot[0].z, NX);
  copy(z, x, NX_MODEL);
  copy(z + NX, u, NU);
  load_shared(p, plan);
  load_stage(p, plan, 0);
  advance_once(f, &l, z, p, &plan->integrator);
  copy(next, f, NX_MODEL);
}

// A stage outside 0..last stands for the nearest one.
INLINE const Knot *knot_at(const Plan *plan, int stage, int last) {
  return &plan->knot[stage < 0 ? 0 : stage > last ? last : stage];
}

#endif
