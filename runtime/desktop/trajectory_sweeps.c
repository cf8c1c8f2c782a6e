// The Riccati sweeps, for trajectory.c.
#include "desktop/trajectory.h"

#if BOX_DDP

Status linked_backward_pass(Solver *s) { return backward_pass(s); }
#if REUSES_GAINS
bool linked_sweep_gradient(Solver *s) { return sweep_gradient(s); }
#endif

#else

bool linked_sweep_backward(Interior *ip, Plan *plan, Curving curving, real regularisation) {
  return sweep_backward(ip, plan, curving, regularisation);
}
bool linked_sweep_forward(Interior *ip, const Plan *plan) { return sweep_forward(ip, plan); }

#endif
