// What both methods of iLQR and GNMS are told.
#ifndef CODEGEN_TRAJECTORY_OPTIONS_H
#define CODEGEN_TRAJECTORY_OPTIONS_H

#include "plan.h"
#include "trajectory/settings.h"

// The desktop returns a plan's costates. An export finds them only where its method needs them.
#ifndef KEEPS_DUALS
#define KEEPS_DUALS 0
#endif

typedef enum { HESSIAN_AUTO, HESSIAN_GAUSS_NEWTON, HESSIAN_EXACT } Hessian;

typedef struct {
  real tolerance, constraint_tolerance;
  int intervals;  // of shooting: 1 is iLQR, and the horizon is GNMS
  int line_search_steps;  // or 0 for the default
  int qp_iterations;      // the most factorisations for one linearisation of a real-time step
  Hessian hessian;
  bool reuses_gains;
} Options;

// What a cold start is given, beside controls.
typedef enum { GUESS_CONTROLS, GUESS_STATES, GUESS_PLAN } Guess;

INLINE Options default_options(void) {
  return (Options){
      .tolerance = DEFAULT_TOLERANCE,
      .constraint_tolerance = DEFAULT_CONSTRAINT_TOLERANCE,
      .intervals = 1,
      .qp_iterations = QP_ITERATIONS,
      .hessian = HESSIAN_AUTO,
  };
}

// A tolerance below rounding is raised to it.
INLINE real tolerance_of(const Options *options) { return larger(options->tolerance, ROUNDING); }

INLINE bool is_single_step(const Plan *plan) {
  return plan->is_real_time && plan->iterations_allowed == 1;
}

// A step of one iteration has a deadline, and the next goes on where a short search gave up.
INLINE int line_search_steps(const Options *options, const Plan *plan) {
  if (options->line_search_steps > 0) return options->line_search_steps;
  return is_single_step(plan) ? REAL_TIME_TRIALS : LINE_SEARCH_STEPS;
}

// Whether a cost is higher than another by more than tolerances on the constraints could explain.
INLINE bool is_worse(real cost, real other, const Options *options) {
  return cost - other > CLEAR_CHANGE * tolerance_of(options) * smaller(magnitude(other), LARGEST);
}

#endif
