// The interface that Python loads, the same for every solver. It adds what only a desktop has:
// run-time sizes, a clock, and pauses in which Python can show progress or take a Ctrl-C.
//
// Include this after a solver and its desktop part, which has:
//   lay_out     take the solver's arrays from the arena; sizes[0] is the horizon
//   set, get    its options and arrays by name; they return whether the name is known
//   report      up to FIGURES numbers of its own about the last iteration
//   ON_RESTART, SHOULD_REDO   optional: a look at the first guess, and a wish to solve again
#ifndef CODEGEN_DESKTOP_DRIVER_H
#define CODEGEN_DESKTOP_DRIVER_H

#include <time.h>

#include "control.h"

#define PAUSE_SECONDS 0.05
#define FIGURES 4

// One array carries a call's arguments and results. codegen/solvers/exchange.py mirrors it.
typedef struct {
  // Arguments. A call clears them, so that the usual call need not set any.
  double start_time, iterations, has_u_guess, has_x_guess, is_watched;
  struct {
    double cost, iterations, violation, seconds, part, stage, index, figures[FIGURES];
  } result;
  double state[NX_MODEL], control[NU];
  double plan[];  // x, u, K, and the free parameters
} Exchange;

typedef struct {
  Solver solver;
  Exchange *exchange;
  int max_iterations;
  double time_limit;
  bool shift;
  // The call under way.
  int iterations_allowed;
  bool is_control, is_redo, is_watched, has_u_guess, has_x_guess;
  double started;
} Driver;

INLINE double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

INLINE void lay_out_all(Solver *s, Arena *arena, const int64_t *sizes) {
  s->plan.horizon = (int)sizes[0];
  s->plan.knot = take(arena, (size_t)sizes[0] + 1, sizeof(Knot));
  lay_out(s, arena, sizes);
}

// `scratch` has codegen_bytes(NULL, NULL) bytes, since a solver may be too large for the stack.
EXPORT size_t codegen_bytes(void *scratch, const int64_t *sizes) {
  Arena counted = {NULL, ALIGNMENT};
  take(&counted, 1, sizeof(Driver));
  if (scratch) lay_out_all((Solver *)arena_in(scratch).base, &counted, sizes);
  return counted.used;
}

// `memory` must be zeroed.
EXPORT void *codegen_create(void *memory, const int64_t *sizes, double *exchange) {
  Arena arena = arena_in(memory);
  Driver *d = take(&arena, 1, sizeof(Driver));
  lay_out_all(&d->solver, &arena, sizes);
  solver_init(&d->solver);
  d->solver.plan.is_changed = true;
  d->exchange = (Exchange *)exchange;
  d->max_iterations = 1, d->time_limit = (double)INFINITE, d->shift = true;
  return d;
}

EXPORT int codegen_set(void *driver, const char *name, const double *values) {
  Driver *d = driver;
  Plan *plan = &d->solver.plan;
  plan->is_changed = true;
  if (is_named(name, "parameters")) read_reals(plan->p, values, NP);
  else if (is_named(name, "stage_parameters"))
    for (int k = 0; k <= plan->horizon; k++) values = read_reals(plan->knot[k].q, values, NQ);
  else if (is_named(name, "u_guess"))
    for (int k = 0; k < plan->horizon; k++) values = read_reals(plan->knot[k].guess, values, NU);
  else if (is_named(name, "max_iterations")) d->max_iterations = (int)*values;
  else if (is_named(name, "time_limit")) d->time_limit = *values;
  else if (is_named(name, "shift")) d->shift = *values != 0;
  else return set(&d->solver, name, values);
  return true;
}

EXPORT int codegen_get(void *driver, const char *name, double *values) {
  return get(&((Driver *)driver)->solver, name, values);
}

EXPORT void codegen_reset(void *driver) { ((Driver *)driver)->solver.plan.is_usable = false; }

// Write the plan to the exchange. `solve` does so by itself; `control` leaves it until asked.
EXPORT void codegen_publish(void *driver) {
  const Driver *d = driver;
  const Knot *knot = d->solver.plan.knot;
  const int N = d->solver.plan.horizon;
  double *out = d->exchange->plan;
  for (int k = 0; k <= N; k++) out = write_reals(out, knot[k].z, NX_MODEL);
  for (int k = 0; k < N; k++) out = write_reals(out, knot[k].z + NX, NU);
  for (int k = 0; k < N; k++)
    for (int a = 0; a < NU; a++) out = write_reals(out, knot[k].K[a], NX_MODEL);
  write_reals(out, knot[0].z + NX_MODEL, NFREE);
}

OUTLINE Status begin_call(Driver *d) {
  Solver *s = &d->solver;
  real x[NX_MODEL];
  read_reals(x, d->exchange->state, NX_MODEL);
  if (d->is_control) return begin_control(s, x, d->shift);

  const int N = s->plan.horizon;
  const double *x_guess = d->exchange->plan, *u_guess = x_guess + (N + 1) * (size_t)NX_MODEL;
  solver_restart(s);
  for (int k = 0; k <= N && d->has_x_guess; k++)
    x_guess = read_reals(s->plan.knot[k].z, x_guess, NX_MODEL);
  for (int k = 0; k < N && d->has_u_guess; k++)
    u_guess = read_reals(s->plan.knot[k].z + NX, u_guess, NU);
#ifdef ON_RESTART
  ON_RESTART(s, d->has_x_guess, d->is_redo);
#endif
  return begin(s, x);
}

// Iterate until the call is over, or it is time for a pause.
OUTLINE int run(Driver *d, Status status) {
  Solver *s = &d->solver;
  Plan *plan = &s->plan;
  const double earlier = d->exchange->result.seconds;
  while (status == STATUS_RUNNING) {
    status = solver_iterate(s);
    const double elapsed = now() - d->started;
    if (status == STATUS_RUNNING && plan->iterations >= d->iterations_allowed)
      status = STATUS_MAX_ITERATIONS;
    if (status == STATUS_RUNNING && earlier + elapsed >= d->time_limit) status = STATUS_TIME_LIMIT;
#ifdef SHOULD_REDO
    if (status != STATUS_RUNNING && !d->is_control && SHOULD_REDO(s)) {
      d->is_redo = true;
      status = begin_call(d);
    }
#endif
    if (d->is_watched || elapsed >= PAUSE_SECONDS) break;
  }

  if (status != STATUS_RUNNING && d->is_control) {
    real u[NU];
    status = finish_control(u, s, status);
    write_reals(d->exchange->control, u, NU);
  } else if (status != STATUS_RUNNING) {
    status = finish(s, status);
    codegen_publish(d);
  }
  Exchange *out = d->exchange;
  out->result.cost = (double)plan->cost, out->result.violation = (double)plan->violation;
  out->result.iterations = plan->iterations;
  out->result.part = plan->fault.part;
  out->result.stage = plan->fault.stage, out->result.index = plan->fault.index;
  report(out->result.figures, s);
  out->result.seconds = earlier + now() - d->started;
  return (int)status;
}

OUTLINE int call(Driver *d, bool is_control) {
  Exchange *in = d->exchange;
  Plan *plan = &d->solver.plan;
  d->started = now();
  plan->is_changed |= plan->start_time != (real)in->start_time;
  plan->start_time = (real)in->start_time;
  d->iterations_allowed = in->iterations > 0 ? (int)in->iterations : d->max_iterations;
  d->is_redo = false;
  d->is_control = is_control, d->is_watched = in->is_watched != 0;
  d->has_u_guess = in->has_u_guess != 0, d->has_x_guess = in->has_x_guess != 0;
  memset(in, 0, offsetof(Exchange, state));
  return run(d, begin_call(d));
}

// Each returns a Status. STATUS_RUNNING is a pause, which codegen_resume ends.
EXPORT int codegen_solve(void *driver) { return call(driver, false); }
EXPORT int codegen_control(void *driver) { return call(driver, true); }

EXPORT int codegen_resume(void *driver) {
  ((Driver *)driver)->started = now();
  return run(driver, STATUS_RUNNING);
}

#endif
