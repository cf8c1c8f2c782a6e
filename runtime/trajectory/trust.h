// How far an iteration trusts its expansion: the regularisation mu of Quu, the room in the stages'
// QPs, and the choice between Gauss-Newton and exact Hessians.
#ifndef CODEGEN_TRAJECTORY_TRUST_H
#define CODEGEN_TRAJECTORY_TRUST_H

#include "trajectory/backward.h"

// How much wider than the bounds the stages' QPs may be. A stage's QP cannot see how far earlier
// stages will have moved the state, so it takes too many controls for saturated. While steps keep
// their promise it therefore holds only those at or near a bound, and the rollout clamps the rest.
#define WIDE_REACH 100

enum { MOST_MU_RAISES = 40, PATIENCE_WITH_BARRIER = 20 };

// A barrier's curvature dwarfs the cost's, and a pass that confirms an optimum must hide nothing.
INLINE real first_mu(const Solver *s) {
  if (s->progress.is_confirming) return SINGLE_PRECISION ? REAL(1e-5) : REAL(1e-9);
  return barrier_of(s) > 0 && s->progress.is_exact ? REAL(1e-7) : REAL(1e-3);
}

// Each control is damped in proportion to its own curvature, so that their units do not matter.
COLD void raise_mu(Solver *s, real factor) {
  for (int a = 0; a < NU + NFREE; a++) {
    const real curvature = s->sweep.curvature[a];
    if (s->mu > 0 && s->damping[a] > 0) continue;
    s->damping[a] = curvature > 0 && is_finite(curvature) ? curvature : s->mu > 1 ? 1 : 0;
  }
  s->mu = s->mu > 0 ? s->mu * factor : first_mu(s);
}

INLINE void lower_mu(Solver *s) {
  const real least = barrier_of(s) > 0 ? REAL(1.5e-8) : REAL(1.5e-4);
  s->mu = s->mu > least ? s->mu / 10 : 0;
}

// A solve that is slow even with a barrier probably lacks its constraints' curvature. A free
// duration is the exception: its exact Hessian is so indefinite that regularising it is slower.
INLINE bool insists_on_exact(const Solver *s) {
  const bool is_slow = s->plan.iterations >= s->progress.barrier_start + PATIENCE_WITH_BARRIER;
  if (NFREE == 0 && barrier_of(s) > 0 && is_slow && s->options.hessian == HESSIAN_AUTO) return true;
  return s->options.hessian == HESSIAN_EXACT;
}

// Whether this iteration has exact Hessians and can fall back on Gauss-Newton. While defects are
// open it always can, since regularisation would take away the feedback that closes them.
INLINE bool is_trying_exact(const Solver *s) {
  const bool has_gaps = MULTIPLE_SHOOTING && s->largest_defect > s->options.constraint_tolerance;
  return HAS_CURVATURE && s->progress.is_exact && (!insists_on_exact(s) || has_gaps);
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
  if (HAS_CURVATURE && insists_on_exact(s) && --progress->exact_wait < 0)
    progress->is_exact = true;
  progress->last_decrement = progress->drift = decrement;
}

// Repeat the backward pass until its QPs are convex. Tells whether that took regularisation.
INLINE Status find_step(bool *needed_mu, Solver *s) {
  Status status;
  *needed_mu = false;
  for (int tries = 0; (status = backward_pass(s)) == STATUS_NOT_CONVEX; tries++) {
    // Only an overflow gets this far, as from an integrator that is unstable.
    if (tries == MOST_MU_RAISES)
      return fail(&s->plan, STATUS_NOT_FINITE, PART_DYNAMICS, s->plan.fault.stage, -1);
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
  real poor = REAL(0.1);
  s->progress.poor_steps += s->step_size < poor;
  if (barrier_of(s) > 0) poor = REAL(0.02), s->reach = FAR;
  if (s->step_size >= REAL(0.5)) lower_mu(s);
  else if (s->step_size < poor && is_trying_exact(s)) postpone_exact(&s->progress);
  else if (s->step_size < poor) raise_mu(s, s->step_size > 0 ? 10 : 100);
}

#endif
