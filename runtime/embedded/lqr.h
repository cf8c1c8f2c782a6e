// What an export of LQR is given when it starts.
#ifndef CODEGEN_EMBEDDED_LQR_H
#define CODEGEN_EMBEDDED_LQR_H

#include "lqr.h"
// This one needs the solver.
#include "embedded/controller.h"

INLINE void store_reference(Solver *s, StageTable points) {
  for (int k = 0; k <= HORIZON; k++) copy(s->law[k].reference, row_for_stage(points, k, NZ), NZ);
}

INLINE void store_law(Solver *s, const real *law) {
  for (int k = 0; k < HORIZON; k++) {
    copy(s->law[k].k, law, NU);
    for (int a = 0; a < NU; a++) copy(s->law[k].K[a], law + NU + a * NX, NX);
  }
}

#endif
