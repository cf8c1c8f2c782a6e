// How far an iteration trusts its expansion: the regularisation mu of Quu, the room in the stages'
// QPs, and the choice between Gauss-Newton and exact Hessians.
#ifndef CODEGEN_TRAJECTORY_TRUST_H
#define CODEGEN_TRAJECTORY_TRUST_H

#include "trajectory/backward.h"

// How much wider than the bounds the stages' QPs may be. A stage's QP cannot see how far earlier
// stages will have moved the state, so it takes too many controls for saturated. While steps keep
// their promise it therefore holds only those at or near a bound, and the rollout clamps the rest.
#define WIDE_REACH 100

enum { MOST_MU_RAISES = 40 };

INLINE void raise_mu(Solver *s, real factor) {
  const real curvature = s->sweep.curvature;
  const real scale = curvature > 0 && is_finite(curvature) ? curvature : 1;
  s->mu = s->mu > 0 ? s->mu * factor : REAL(1e-3) * scale;
}

INLINE void lower_mu(Solver *s) {
  s->mu = s->mu > REAL(1e-5) * s->sweep.curvature ? s->mu / 10 : 0;
}

// Whether this iteration has exact Hessians and can fall back on Gauss-Newton. While defects are
// open it always can, since regularisation would take away the feedback that closes them.
INLINE bool is_trying_exact(const Solver *s) {
  const bool has_gaps = MULTIPLE_SHOOTING && s->largest_defect > s->options.constraint_tolerance;
  return HAS_CURVATURE && s->progress.is_exact && (s->options.hessian == HESSIAN_AUTO || has_gaps);
}

// Go back to Gauss-Newton, for longer each time.
INLINE void postpone_exact(Progress *progress) {
  progress->is_exact = false;
  progress->exact_wait = progress->exact_patience;
  if (progress->exact_patience < 4) progress->exact_patience *= 2;
}

// Exact Hessians pay near an optimum that Gauss-Newton approaches slowly.
INLINE void consider_exact(Solver *s) {
  Progress *progress = &s->progress;
  const real decrement = s->sweep.decrement;
  if (HAS_CURVATURE && s->options.hessian == HESSIAN_AUTO && !progress->is_exact &&
      --progress->exact_wait < 0) {
    progress->is_exact = s->step_size >= REAL(0.5) &&
                         decrement < REAL(0.1) * magnitude(s->plan.cost) &&
                         decrement > REAL(1e-3) * progress->last_decrement;
  }
  if (HAS_CURVATURE && s->options.hessian == HESSIAN_EXACT && --progress->exact_wait < 0)
    progress->is_exact = true;
  progress->last_decrement = progress->drift = decrement;
}

// Repeat the backward pass until its QPs are convex. Tells whether that took regularisation.
INLINE Status find_step(bool *needed_mu, Solver *s) {
  Status status;
  *needed_mu = false;
  for (int tries = 0; (status = backward_pass(s)) == STATUS_NOT_CONVEX; tries++) {
    if (tries == MOST_MU_RAISES) return status;
    s->progress.is_indefinite = true;
    if (is_trying_exact(s)) postpone_exact(&s->progress);
    else raise_mu(s, 10), *needed_mu = true;
  }
  if (s->progress.is_exact ? s->mu == 0 : !HAS_CURVATURE && !*needed_mu)
    s->progress.is_indefinite = false;
  return status;
}

// Trust the next expansion more, or less, by how this step went.
INLINE void adapt(Solver *s) {
  s->reach = s->ratio > REAL(0.5) ? WIDE_REACH : 1;
  if (s->step_size >= REAL(0.5)) lower_mu(s);
  else if (s->step_size < REAL(0.1) && is_trying_exact(s)) postpone_exact(&s->progress);
  else if (s->step_size < REAL(0.1)) raise_mu(s, s->step_size > 0 ? 10 : 100);
}

#endif
