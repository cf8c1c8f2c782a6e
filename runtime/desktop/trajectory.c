// iLQR, GNMS and DDP for Python.
#include "desktop/trajectory.h"

#define backward_pass linked_backward_pass
#define sweep_gradient linked_sweep_gradient

#include "desktop/memory.h"
#include "trajectory/solver.h"

static void lay_out(Solver *s, Arena *arena, const int64_t *sizes) {
  const size_t knots = (size_t)sizes[0] + 1;
  s->step = take(arena, knots, sizeof(Step));
  s->trial = take(arena, knots, sizeof(Trial));
  s->expansion = take(arena, ROUND_UP(knots, LANES), sizeof(Expansion));
}

static bool set(Solver *s, const char *name, const double *value) {
  Options *options = &s->options;
  if (is_named(name, "tolerance")) options->tolerance = (real)*value;
  else if (is_named(name, "constraint_tolerance")) options->constraint_tolerance = (real)*value;
  else if (is_named(name, "intervals")) options->intervals = (int)*value;
  else if (is_named(name, "line_search_steps")) options->line_search_steps = (int)*value;
  else if (is_named(name, "hessian")) options->hessian = (Hessian)*value;
  else if (is_named(name, "reuses_gains")) options->reuses_gains = *value != 0;
  else if (is_named(name, "bridges_states")) options->bridges_states = *value != 0;
  else return false;
  return true;
}

static void report(double *figures, const Solver *s) {
  figures[0] = (double)s->sweep.decrement;
  figures[1] = (double)s->step_size;
  figures[2] = (double)s->mu;
  figures[3] = s->progress.is_exact;
}

static void on_restart(Solver *s, bool has_x_guess, bool has_u_guess, bool is_redo) {
  s->has_state_guess = has_x_guess, s->has_control_guess = has_u_guess;
  s->may_nudge = !is_redo;
}

// A stationary point that its nudge did not improve on was the optimum: give it back unchanged.
static bool nudge_was_in_vain(const Solver *s) {
  const real before = s->progress.merit_before_nudge;
  return merit(s) >= before - 100 * s->options.tolerance * magnitude(before);
}

#define ON_RESTART on_restart
#define SHOULD_REDO nudge_was_in_vain
#include "desktop/driver.h"
