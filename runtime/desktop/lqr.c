// LQR for Python.
#include "desktop/memory.h"
#include "lqr.h"

static void lay_out(Solver *s, Arena *arena, const int64_t *sizes) {
  s->law = take(arena, (size_t)sizes[0] + 1, sizeof(Law));
}

static bool set(Solver *s, const char *name, const double *values) {
  const int N = s->plan.horizon;
  if (is_named(name, "constraint_tolerance")) s->options.constraint_tolerance = (real)*values;
  else if (is_named(name, "reference"))
    for (int k = 0; k <= N; k++) values = read_reals(s->law[k].reference, values, NZ);
  else if (is_named(name, "stationary_law")) {
    s->options.is_stationary = true;
    for (int k = 0; k < N; k++) {
      const double *next = read_reals(s->law[k].k, values, NU);
      for (int a = 0; a < NU; a++) next = read_reals(s->law[k].K[a], next, NX);
    }
  } else return false;
  return true;
}

// "law" is a status and its fault, and then (k, K, Vxx) for each knot.
static bool get(Solver *s, const char *name, double *values) {
  if (!is_named(name, "law")) return false;
  update_clock(&s->plan);
  const Status status = design_law(s);
  s->has_law = status == STATUS_RUNNING, s->plan.is_usable = false;
  *values++ = status, *values++ = s->plan.fault.part;
  *values++ = s->plan.fault.stage, *values++ = s->plan.fault.index;
  for (int k = 0; k <= s->plan.horizon; k++) {
    values = write_reals(values, s->law[k].k, NU);
    for (int a = 0; a < NU; a++) values = write_reals(values, s->law[k].K[a], NX);
    for (int i = 0; i < NX; i++) values = write_reals(values, s->law[k].Vxx[i], NX);
  }
  return true;
}

static void report(double *figures, const Solver *s) { (void)figures, (void)s; }

#define GET get
#include "desktop/driver.h"
