// What the two units of iLQR and GNMS share. The sweeps take half of the time to compile, so they
// have a unit of their own, which another core can take.
#ifndef CODEGEN_DESKTOP_TRAJECTORY_H
#define CODEGEN_DESKTOP_TRAJECTORY_H

// Small models have exact Hessians, which do better, and penalties change the Hessians too fast.
#define REUSES_GAINS (!SCALAR_RICCATI && !HAS_CURVATURE && NG == 0 && NFREE == 0)

#include "trajectory/reuse.h"

Status linked_backward_pass(Solver *s);
bool linked_sweep_gradient(Solver *s);

#endif
