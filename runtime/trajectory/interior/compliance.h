// A row's compliance is how far a unit multiplier moves it: G H^-1 G' for the reduced Hessian H.
//
// It sets a real-time step's first slacks, for which a hundredfold error does little harm. So the
// diagonals of the cost's Hessians and the mean couplings stand in for H.
#ifndef CODEGEN_INTERIOR_COMPLIANCE_H
#define CODEGEN_INTERIOR_COMPLIANCE_H

#include "trajectory/interior/scaling.h"

// How far a unit of cost moves each variable. It is as stiff as the states that it drives make it,
// and a state moves no farther than the others can drive it.
INLINE void find_spreads(real spread[NZ], const Interior *ip, const Plan *plan) {
  const real N = (real)plan->horizon;
  real own[NZ], stiffness[NZ], coupling[SOME(NF_ENTRIES)], sum[NZ];
  for (int j = 0; j < NZ; j++) stiffness[j] = own[j] = sum_curvature(ip, plan, j) / N;
  for (int e = 0; e < NF_ENTRIES; e++)
    coupling[e] = f_row[e] == f_column[e] ? 0 : lane_sum(ip->size.coupling[e]) / N;
  for (int round = 0; round < SPREADING_ROUNDS; round++) {
    copy(sum, own, NZ);
    for (int e = 0; e < NF_ENTRIES; e++)
      sum[f_column[e]] += coupling[e] * coupling[e] * stiffness[f_row[e]];
    copy(stiffness, sum, NZ);
  }
  for (int j = 0; j < NZ; j++) {
    // Where the cost is linear or nearly so, only the sizes can tell.
    const real by_size = ip->size.of[j] * square_root(N / ip->size.cost);
    const bool is_curved = EVERY_CONTROL_COSTS && NKINKS == 0 && stiffness[j] > 0;
    spread[j] = smaller(1 / square_root(stiffness[j]), is_curved ? INFINITE : by_size);
  }
  for (int round = 0; round < SPREADING_ROUNDS; round++) {
    memset(sum, 0, sizeof sum);
    for (int e = 0; e < NF_ENTRIES; e++) sum[f_row[e]] += coupling[e] * spread[f_column[e]];
    for (int i = 0; i < NX; i++)
      if (sum[i] > 0) spread[i] = smaller(spread[i], square_root(N) * sum[i]);
  }
}

INLINE void find_compliances(real compliance[SOME(NROWS)], const real spread[NZ],
                             const Interior *ip, const Plan *plan) {
  for (int i = 0; i < NROWS; i++) {
    real reach = 0;
    FOR_ENTRIES (e, i) reach += ip->size.entry[e] * spread[row_column[e]];
    compliance[i] = reach > 0 ? reach * reach : (real)plan->horizon / ip->size.cost;
  }
}

#endif
