// The backward sweeps, for trajectory.c.
#include "desktop/trajectory.h"

Status linked_backward_pass(Solver *s) { return backward_pass(s); }

#if REUSES_GAINS
bool linked_sweep_gradient(Solver *s) { return sweep_gradient(s); }
#endif
