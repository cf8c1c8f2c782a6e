// What both methods of iLQR and GNMS are told.
#ifndef CODEGEN_TRAJECTORY_OPTIONS_H
#define CODEGEN_TRAJECTORY_OPTIONS_H

#include "tolerances.h"
#include "trajectory/settings.h"

typedef enum { HESSIAN_AUTO, HESSIAN_GAUSS_NEWTON, HESSIAN_EXACT } Hessian;

typedef struct {
  real tolerance, constraint_tolerance;
  int intervals;  // of shooting: 1 is iLQR, and the horizon is GNMS
  int line_search_steps;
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
      .line_search_steps = LINE_SEARCH_STEPS,
      .hessian = HESSIAN_AUTO,
  };
}

// A tolerance below rounding is raised to it.
INLINE real tolerance_of(const Options *options) { return larger(options->tolerance, ROUNDING); }

// Whether a cost is higher than another by more than tolerances on the constraints could explain.
INLINE bool is_worse(real cost, real other, const Options *options) {
  return cost - other > 100 * tolerance_of(options) * smaller(magnitude(other), LARGEST);
}

#endif
