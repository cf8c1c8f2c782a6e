// Runge-Kutta steps in loops, for models whose whole step would be too much straight-line code.
// Slopes come multiplied by the length of a substep, with the running cost as one more row.
#ifndef CODEGEN_INTEGRATOR_H
#define CODEGEN_INTEGRATOR_H

#define NY (NX + HAS_RUNNING_COST)

// The points (x, u) at which one substep takes its slopes.
typedef struct {
  vreal point[RK_STAGES][NZ], slope[RK_STAGES][NY];
} Integrator;

// How far into the model's stage a slope is taken.
INLINE vreal stage_fraction(int substep, int i) {
  return splat(((real)substep + rk_node[i]) / (real)SUBSTEPS);
}

// An explicit method looks ahead along the slope before. Tangents follow the same rule.
INLINE void look_ahead(Integrator *rk, int i, const vreal z[NZ]) {
  for (int j = 0; j < NX; j++) rk->point[i][j] = i ? z[j] + rk_node[i] * rk->slope[i - 1][j] : z[j];
  for (int j = NX; j < NZ; j++) rk->point[i][j] = z[j];
}

// Move the state in z to the end of the substep, and return the running cost on the way.
INLINE vreal add_slopes(vreal z[NZ], const Integrator *rk) {
  vreal cost = splat(0);
  for (int j = 0; j < NY; j++) {
    vreal sum = rk_weight[0] * rk->slope[0][j];
    UNROLL for (int i = 1; i < RK_STAGES; i++) sum += rk_weight[i] * rk->slope[i][j];
    if (j < NX) z[j] += sum;
    else cost = sum;
  }
  return cost;
}

OUTLINE void find_slopes(Integrator *rk, const vreal z[NZ], const vreal p[P_SIZE], int substep) {
  for (int i = 0; i < RK_STAGES; i++) {
    const vreal fraction = stage_fraction(substep, i);
    look_ahead(rk, i, z);
    model_slope(rk->slope[i], rk->point[i], p, &fraction);
  }
}

// Set the next state and return the running cost.
OUTLINE vreal integrate(vreal f[NX], const vreal z[NZ], const vreal p[P_SIZE], Integrator *rk) {
  vreal moving[NZ], cost = splat(0);
  memcpy(moving, z, sizeof moving);
  for (int substep = 0; substep < SUBSTEPS; substep++) {
    find_slopes(rk, moving, p, substep);
    cost += add_slopes(moving, rk);
  }
  memcpy(f, moving, NX * sizeof(vreal));
  return cost;
}

#endif
