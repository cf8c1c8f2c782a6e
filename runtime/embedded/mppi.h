// What an export of MPPI is given when it starts.
#ifndef CODEGEN_EMBEDDED_MPPI_H
#define CODEGEN_EMBEDDED_MPPI_H

#include "mppi/solver.h"
// This one needs the solver.
#include "embedded/controller.h"

INLINE void store_sigma(Solver *s, const real sigma[NU]) {
  copy(s->options.sigma, sigma, NU);
  s->options.has_sigma = true;
}

INLINE void store_coupling(Solver *s, const real coupling[NU * NU]) {
  memcpy(s->options.coupling, coupling, sizeof s->options.coupling);
  s->options.is_coupled = true;
}

INLINE void store_base(Solver *s, StageTable base) {
  for (int k = 0; k < HORIZON; k++) copy(s->stage[k].base, row_for_stage(base, k, NU), NU);
  s->options.has_base = true;
}

#endif
