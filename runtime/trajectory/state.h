// What iLQR and GNMS keep between iterations. trajectory/solver.h has the method.
#ifndef CODEGEN_TRAJECTORY_STATE_H
#define CODEGEN_TRAJECTORY_STATE_H

#include "constraints.h"
#include "riccati.h"

// An export of iLQR leaves out the defects, and with them the need to keep every stage's expansion.
#ifndef MULTIPLE_SHOOTING
#define MULTIPLE_SHOOTING 1
#endif

// See trajectory/reuse.h. It shortens a solve and not the worst step, so exports leave it out.
#ifndef REUSES_GAINS
#define REUSES_GAINS 0
#endif

// See trajectory/barrier.h. An export with fewer iterations than it needs leaves it out.
#define BARRIER_ITERATIONS 40
#if defined(MAX_ITERATIONS) && MAX_ITERATIONS <= BARRIER_ITERATIONS
#define USES_BARRIER 0
#else
#define USES_BARRIER 1
#endif

typedef enum { HESSIAN_AUTO, HESSIAN_GAUSS_NEWTON, HESSIAN_EXACT } Hessian;

typedef struct {
  real tolerance, constraint_tolerance;
  int intervals;  // of shooting: 1 is iLQR, and the horizon is GNMS
  int line_search_steps;
  Hessian hessian;
  bool reuses_gains;
  bool bridges_states;  // whether a start from states may have defects
} Options;

typedef struct {
  real k[NU], spare[NU];
#if NG > 0
  real multiplier[NG], fallback_multiplier[NG];
#endif
#if MULTIPLE_SHOOTING
  real defect[NX];  // f(x, u) minus the next knot's state
#endif
#if REUSES_GAINS
  Factor factor;
#endif
} Step;

// A knot of the line search, with a step length in each lane.
typedef struct {
  vreal z[NZ];
#if MULTIPLE_SHOOTING
  vreal defect[NX];
#endif
} Trial;

// What a backward pass found.
typedef struct {
  real decrement;    // the decrease in cost that the full step promises
  real defect_cost;  // what closing the defects adds to the cost
  real effort;       // the sum of Quu u^2, a scale for the decrement that no constant cost inflates
  real motion[NU];   // the largest step of each control
  real curvature[NU + NFREE];  // the mean of Quu's diagonal, a scale for the regularisation
} Sweep;

// How the current solve is going.
typedef struct {
  real first_cost, merit_before_nudge;
  real last_decrement, largest_decrement;
  real drift;                      // the sum of the decrements since the gains were found
  real motion[NU];                 // as in Sweep, over all iterations
  int setbacks;                    // iterations with no progress
  int poor_steps;                  // that took less than a tenth of the full step
  int barrier_start;               // the iteration that raised it, or 0
  int exact_wait, exact_patience;  // iterations until exact Hessians are tried again
#if NG > 0
  real response, last_response;  // how far the controls moved after the multipliers' last updates
  int steps_since_update;
  int retries;       // from the first guess, after ending infeasible
  int relaxations;   // of the steepest penalties, to confirm an optimum
#endif
  bool is_cold, is_exact, is_indefinite, is_nudged;
  bool is_confirming;    // an optimum that was found under regularisation
  bool is_single;        // whether multiple shooting was given up
  bool holds_free;       // whether the free parameters wait for the controls
  bool has_tried_guess;  // besides the last plan
} Progress;

#if NG > 0
typedef struct {
  real rho[NG];
  real cost_size, row_size[NG];  // 0 until they are measured
  real least_cost;               // stands in for a cost that is at its own minimum
  bool is_active[NG];            // when they last were
} Penalties;
#endif

// The long arrays come last, since a microcontroller's loads reach only so far from a pointer.
typedef struct {
  Options options;
  Value V;
  Sensitivities sensitivities;
  vreal block[ROUND_UP(EXPANSION_USED, LANES)];
  TerminalExpansion terminal;
  Sweep sweep;
  Progress progress;

  real penalty, gap;          // the merit is plan.cost + penalty + gap
  real barrier, old_barrier;  // tau, now and before it last fell
  real largest_defect;        // beyond rounding
  real mu;                    // Quu is regularised by mu times the damping of each control
  real damping[NU + NFREE];
  real reach;             // the stages' QPs have this many times the room to the bounds
  real step_size, ratio;  // the last step's length, and its share of the promised decrease
  real last_cost;         // of the last solve
  real fallback_cost;     // of the one before
  bool has_gained, is_expanded, has_defects, has_state_guess, has_control_guess, may_nudge;

#if NFREE > 0
  real free_step[NFREE];
#endif
#if NG > 0
  Penalties penalties, fallback_penalties;
  real last_residual[NG];
  int hopeless_updates;
#endif
#if MULTIPLE_SHOOTING
  real defect_share, defect_weight[NX], costate_peak[NX];
#endif
#if HAS_CURVATURE
  vreal curvature_block[ROUND_UP(SOME(NC), LANES)];
  Curvature curvature[LANES];
  real costate[NX];
#endif
  Plan plan;
  PER_KNOT(Step, step);
  PER_KNOT(Trial, trial);
#if MULTIPLE_SHOOTING
  PER_KNOT(Expansion, expansion);
#endif
} Solver;

INLINE real merit(const Solver *s) { return s->plan.cost + s->penalty + s->gap; }

// The size of the cost and the penalty, which may cancel in the merit.
INLINE real merit_size(const Solver *s) { return magnitude(s->plan.cost) + magnitude(s->penalty); }

INLINE real barrier_of(const Solver *s) { return USES_BARRIER ? s->barrier : 0; }

// Whether the states may leave the dynamics between shooting intervals.
INLINE bool has_joints(const Solver *s) {
  return MULTIPLE_SHOOTING && s->options.intervals > 1 && !s->progress.is_single;
}

// How much of the cost this solve can change, whatever constant it includes.
INLINE real cost_at_stake(const Solver *s) {
  const real change = magnitude(s->plan.cost - s->progress.first_cost);
#if NG > 0
  return larger(change, s->penalties.cost_size);
#else
  return larger(change, s->sweep.decrement);
#endif
}

// What a decrement is measured against.
INLINE real cost_scale(const Solver *s) {
  const real whole = merit_size(s);
  if (NG == 0 && barrier_of(s) == 0) return smaller(whole, s->sweep.effort);
  // Penalties and barriers inflate the effort, and a barrier keeps it from being 0 at u = 0.
  const real stake = cost_at_stake(s), resolved = 1000 * EPSILON / s->options.tolerance * whole;
  const real scale = smaller(whole, larger(stake, resolved));
  return barrier_of(s) > 0 ? larger(scale, REAL(1e-6) * stake) : smaller(scale, s->sweep.effort);
}

#endif
