// What the units of iLQR and GNMS share. The Riccati sweeps take half of the time to compile, and
// an interior point to hand over to as much again, so each has a unit that another core can take.
#ifndef CODEGEN_DESKTOP_TRAJECTORY_H
#define CODEGEN_DESKTOP_TRAJECTORY_H

#include "sizes.h"

#define KEEPS_DUALS 1

#if BOX_DDP

// Where exact Hessians are cheap, they do better.
#define REUSES_GAINS (!SCALAR_RICCATI && !CHEAP_CURVATURE)
#include "trajectory/box_ddp/reuse.h"

Status linked_backward_pass(Solver *s);
bool linked_sweep_gradient(Solver *s);

#if INTERIOR
#include "trajectory/interior/restarts.h"

Status linked_take_over(Interior *ip, Plan *plan, const Options *options, real guess_cost);
Status linked_resume(Interior *ip, Plan *plan, const Options *options);
Status linked_iterate(Interior *ip, Plan *plan);
Status linked_finish(Interior *ip, Plan *plan, Status status);
#endif

#else

#include "trajectory/interior/newton.h"

bool linked_sweep_backward(Interior *ip, Plan *plan, Curving curving, real regularisation);
bool linked_sweep_forward(Interior *ip, const Plan *plan);

#endif

#endif
