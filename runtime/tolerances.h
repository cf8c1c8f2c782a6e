// What a solver's tolerances are unless they are set.
#ifndef CODEGEN_TOLERANCES_H
#define CODEGEN_TOLERANCES_H

#include "sizes.h"

#if SINGLE_PRECISION
#define DEFAULT_TOLERANCE 1e-5f
#define DEFAULT_CONSTRAINT_TOLERANCE 1e-4f
#else
#define DEFAULT_TOLERANCE 1e-9
#define DEFAULT_CONSTRAINT_TOLERANCE 1e-7
#endif

#endif
