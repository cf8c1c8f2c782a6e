// The size of each constraint row along the plan: how far it is from its limit, or how far the plan
// moves it. A limit that is far away at some stages, to stand for none, does not count.
#ifndef CODEGEN_TRAJECTORY_ROW_SIZES_H
#define CODEGEN_TRAJECTORY_ROW_SIZES_H

#include "trajectory/lagrangian.h"

#if NG > 0

typedef struct {
  real size[NG];       // 0 if there is nothing to go by
  bool is_active[NG];  // at some knot
} RowSizes;

OUTLINE void measure_rows(RowSizes *found, const Solver *s) {
  const int N = s->plan.horizon;
  struct {
    real nearest, broken, travel, last, last_change;
  } seen[NG];
  for (int i = 0; i < NG; i++) {
    seen[i].nearest = seen[i].last = INFINITE;
    seen[i].broken = seen[i].travel = seen[i].last_change = 0, found->is_active[i] = false;
  }
  for (int first = 0; first <= N; first += LANES) {
    vreal rows[NG], price[NG];
    block_constraints(rows, price, &s->plan, first);
    for (int i = 0; i < NG; i++) {
      for (int k = first; k < first + LANES && k <= last_knot(i, N); k++) {
        const real g = LANE(rows[i], k - first);
        if (k < first_knot(i, N) || !(g > -FAR)) continue;
        seen[i].nearest = smaller(seen[i].nearest, magnitude(g));
        seen[i].broken = larger(seen[i].broken, is_equality[i] ? magnitude(g) : g);
        // The smaller of two changes in a row leaves out the steps of a limit.
        const real change = is_finite(seen[i].last) ? magnitude(g - seen[i].last) : 0;
        seen[i].travel += smaller(change, seen[i].last_change);
        seen[i].last = g, seen[i].last_change = change;
        found->is_active[i] |= g > 0 || s->step[k].multiplier[i] != 0;
      }
    }
  }
  for (int i = 0; i < NG; i++) {
    const real size = larger(seen[i].nearest, larger(seen[i].broken, seen[i].travel));
    found->size[i] = size > s->options.constraint_tolerance && is_finite(size) ? size : 0;
  }
}

#endif

#endif
