// What both methods do with a guess: tell whether it falls, and move it off special points.
#ifndef CODEGEN_TRAJECTORY_GUESS_H
#define CODEGEN_TRAJECTORY_GUESS_H

#include "plan.h"
#include "trajectory/options.h"

// The size of the constants in the plan's cost. Where they cancel, they still set its rounding.
INLINE real cost_constants(const Plan *plan) {
  vreal p[P_SIZE], sizes[2];
  load_shared(p, plan);
  load_stage(p, plan, 0);
  model_cost_constants(sizes, p);
  const real size = (real)plan->horizon * LANE(sizes[0], 0) + LANE(sizes[1], 0);
  return is_finite(size) ? size : 0;
}

// Whether a rollout costs far more than staying at its start would, as when a system falls over.
INLINE bool has_fallen(Plan *plan) {
  const real staying = cost_of_staying(plan, plan->knot[0].z);
  return plan->cost - staying > (FALLEN - 1) * magnitude(staying);
}

// Put every state at the start.
INLINE void hold_start(Plan *plan) {
  for (int k = 1; k <= plan->horizon; k++) copy(plan->knot[k].z, plan->knot[0].z, NX);
}

// Move each control by about its size, in a fixed pattern with no symmetry, and within its bounds.
COLD void perturb_controls(Plan *plan, const real size[NU]) {
  uint32_t pattern = 1;
  for (int k = 0; k < plan->horizon; k++) {
    Knot *knot = &plan->knot[k];
    for (int a = 0; a < NU; a++) {
      pattern = pattern * 1664525u + 1013904223u;
      const real u = knot->z[NX + a], move = size[a] * ((real)(pattern >> 24) - REAL(95.5)) / 128;
      const bool has_room = knot->u_min[a] <= u + move && u + move <= knot->u_max[a];
      knot->z[NX + a] = clamp(has_room ? u + move : u - move, knot->u_min[a], knot->u_max[a]);
    }
  }
}

// No plan can avoid a root of zero in its given start, as in an empty tank, nor in the first knots,
// which the controls may take one stage per state to reach. Derivatives are then taken a few
// roundings aside, where they are huge but multiply a change that is zero.
typedef struct {
  int tries;
  int last;  // of the knots at which they are
  int perturbations;
#if HAS_ROOTS
  real offset[NZ];
  real pull, mean[NZ];  // toward the plan's mean, to find slopes that hold over its whole range
#endif
} Aside;

INLINE void step_aside(vreal z[NZ], const vreal p[P_SIZE], const Aside *aside) {
#if HAS_ROOTS
  for (int j = 0; j < NZ && aside->tries; j++)
    z[j] = choose(p[P_STAGE] <= (real)aside->last, z[j] + aside->offset[j], z[j]);
  for (int j = 0; j < NZ && aside->pull > 0; j++) z[j] += aside->pull * (aside->mean[j] - z[j]);
#else
  (void)z, (void)p, (void)aside;
#endif
}

// Whether a value or a derivative that is not finite calls for other controls.
INLINE bool should_perturb(const Aside *aside, const Plan *plan, Status status) {
  const bool is_of_start = status == STATUS_DERIVATIVE_NOT_FINITE && plan->fault.stage < NX;
  const bool is_untried = aside->tries == 0 || plan->fault.stage > aside->last;
  return aside->perturbations < MOST_ESCAPES && !(HAS_ROOTS && is_of_start && is_untried);
}

// Nothing is known of the sizes yet, since the model has no value or slope at the guess. The last
// try under a root is from the middle of the bounds, since an integrator may overdraw a trickle.
COLD void perturb_singular_guess(Aside *aside, Plan *plan) {
  const Knot *first = plan->knot;
  const real share = ESCAPE * (real)++aside->perturbations;
  real size[NU];
  for (int a = 0; a < NU; a++) {
    size[a] = share * smaller(1 + magnitude(first->z[NX + a]), first->u_max[a] - first->u_min[a]);
    if (!HAS_ROOTS || aside->perturbations < MOST_ESCAPES) continue;
    for (Knot *knot = plan->knot; knot < plan->knot + plan->horizon; knot++) {
      const real middle = (knot->u_min[a] + knot->u_max[a]) / 2;
      if (is_finite(middle)) knot->z[NX + a] = middle;
    }
    size[a] *= PERTURBATION;
  }
  perturb_controls(plan, size);
}

#if HAS_ROOTS
// Toward the rest of the plan, which is in the root's domain, and failing that the other way.
COLD bool try_other_side(Aside *aside, const Plan *plan) {
  const int stage = plan->fault.stage;
  if (stage > aside->last) aside->last = stage < NX ? stage : plan->horizon, aside->tries = 0;
  if (aside->tries == 2) return false;
  for (int j = 0; j < NZ; j++) {
    const real at = plan->knot[stage].z[j];
    real size = 0, lean = 0;
    for (int k = 0; k < plan->horizon; k++)
      size = larger(size, magnitude(plan->knot[k].z[j])), lean += plan->knot[k].z[j] - at;
    const bool is_down = lean == 0 ? aside->tries == 1 : lean < 0;
    aside->offset[j] = (is_down ? -ROUNDING : ROUNDING) * (size > 0 ? size : 1);
  }
  aside->tries++;
  return true;
}
#else
#define try_other_side(aside, plan) false
#endif

#endif
