// The model's values at a point: f, l, the terminal cost, the bounds of u and x, and dt.
#include "desktop/memory.h"
#include "dynamics.h"

typedef Integrator Work;

static void evaluate(double *results, Work *work, const vreal z[NZ], const vreal p[P_SIZE]) {
  struct {
    vreal f[NX], l, terminal_cost, u_min[NU], u_max[NU], x_bounds[2 * NX_USER], dt;
  } at;
  advance(at.f, &at.l, z, p, work);
  model_terminal_cost(&at.terminal_cost, z, p);
  model_bounds(at.u_min, at.u_max, p);
  model_limits(at.x_bounds, &at.dt, p);
  write_first_lanes(results, (const vreal *)&at, sizeof at / sizeof(vreal));
}

#include "desktop/evaluate.h"
