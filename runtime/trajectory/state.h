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

typedef enum { HESSIAN_AUTO, HESSIAN_GAUSS_NEWTON, HESSIAN_EXACT } Hessian;

typedef struct {
  real tolerance, constraint_tolerance;
  int intervals;  // of shooting: 1 is iLQR, and the horizon is GNMS
  int line_search_steps;
  Hessian hessian;
  bool reuses_gains;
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
  real curvature;    // the mean of Quu's diagonal, a scale for the regularisation
  real motion[NU];   // the largest step of each control
} Sweep;

// How the current solve is going.
typedef struct {
  real last_decrement, merit_before_nudge;
  real motion[NU];                 // as in Sweep, over all iterations
  real drift;                      // the sum of the decrements since the gains were found
  int setbacks;                    // iterations with no progress
  int retries;                     // from the first guess, after ending infeasible
  int exact_wait, exact_patience;  // iterations until exact Hessians are tried again
  bool holds_free;                 // whether the free parameters wait for the controls
  bool is_cold, is_exact, is_indefinite, is_nudged;
  bool has_tried_guess;  // besides the last plan
} Progress;

// The long arrays come last, since a microcontroller's loads reach only so far from a pointer.
typedef struct {
  Options options;
  Value V;
  Sensitivities sensitivities;
  vreal block[ROUND_UP(EXPANSION_USED, LANES)];
  TerminalExpansion terminal;
  Sweep sweep;
  Progress progress;

  real penalty, gap;    // the merit is plan.cost + penalty + gap
  real largest_defect;  // beyond rounding
  real mu;              // the regularisation of Quu
  real reach;           // the stages' QPs have this many times the room to the bounds
  real step_size, ratio;  // the last step's length, and its share of the promised decrease
  real last_cost;         // of the last solve
  real fallback_cost;     // of the one before
  bool has_gained, is_expanded, has_defects, has_state_guess, may_nudge;

#if NFREE > 0
  real free_step[NFREE];
#endif
#if NG > 0
  real rho[NG], last_residual[NG];
  real first_rho, fallback_rho[NG], fallback_first_rho;
  int hopeless_updates;
#endif
#if MULTIPLE_SHOOTING
  real defect_weight[NX], costate_peak[NX];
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

// What a decrement is measured against.
INLINE real cost_scale(const Solver *s) {
  return smaller(magnitude(s->plan.cost) + magnitude(s->penalty), s->sweep.effort);
}

#endif
