// One stage of the model: (x, u) -> next state and cost.
#ifndef CODEGEN_DYNAMICS_H
#define CODEGEN_DYNAMICS_H

#include "model.h"

#define NZ (NX + NU)

// The layout of p, the argument that holds all that a stage depends on beside z = (x, u).
enum {
  P_STAGE_PARAMETERS = NP,
  P_START_TIME = NP + NQ,
  P_STAGE,
  P_SMOOTHING,  // of kinks, for the interior point
  P_SIZE = P_SMOOTHING + NSMOOTHING
};

#if LOOPED_INTEGRATOR
#include "integrator.h"
#else
typedef char Integrator;
#endif

// `work` is scratch memory; `f` and `z` must not overlap.
INLINE void advance(vreal f[NX], vreal *l, const vreal z[NZ], const vreal p[P_SIZE],
                    Integrator *work) {
#if LOOPED_INTEGRATOR
  model_stage_cost(l, z, p);
  *l += integrate(f, z, p, work);
#else
  (void)work;
  model_step(f, l, z, p);
#endif
}

// The same as a call, for paths where code size counts for more than speed.
COLD void advance_once(vreal f[NX], vreal *l, const vreal z[NZ], const vreal p[P_SIZE],
                       Integrator *work) {
  advance(f, l, z, p, work);
}

#endif
