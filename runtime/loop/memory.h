// The earlier controls that a model reads, through `previous` or its rate limits. They are states
// that the user does not see, from NX_USER to NX_MODEL.
#ifndef CODEGEN_LOOP_MEMORY_H
#define CODEGEN_LOOP_MEMORY_H

#include "plan.h"

#if NMEMORY > 0

// The model's state: the reading, and what it needs of the controls that were applied.
INLINE void recall(real x[NX_MODEL], const Plan *plan, const real reading[NX_USER]) {
  copy(x, reading, NX_USER);
  for (int m = 0; m < NMEMORY; m++) x[NX_USER + m] = plan->previous[memory_place[m]];
}

// Make the plan's memory agree with its controls, from that of the start x.
INLINE void fill_memory(Plan *plan, const real x[NX_MODEL]) {
  copy(plan->knot[0].z + NX_USER, x + NX_USER, NMEMORY);
  for (int k = 0; k < plan->horizon && !plan->is_usable; k++) {
    for (int m = 0; m < NMEMORY; m++)
      plan->knot[k + 1].z[NX_USER + m] = plan->knot[k].z[memory_source[m]];
  }
}

#else

#define recall(x, plan, reading) copy(x, reading, NX_USER)
#define fill_memory(plan, x) (void)0

#endif

INLINE void remember(Plan *plan, const real u[NU]) {
#if NPREVIOUS > 0
  for (int e = 0; e < NPREVIOUS - NU; e++) plan->previous[e] = plan->previous[e + NU];
  copy(plan->previous + NPREVIOUS - NU, u, NU);
#else
  (void)plan, (void)u;
#endif
}

#endif
