// The scales of a real-time step, which it finds afresh each time, so that no reading lingers.
//
// A row's compliance is how far a unit multiplier moves it: G H^-1 G' for the reduced Hessian H. It
// sets the first slacks, for which a hundredfold error does little harm. So the diagonals of the
// cost's Hessians and the first stage's Jacobian stand in for H.
#ifndef CODEGEN_INTERIOR_COMPLIANCE_H
#define CODEGEN_INTERIOR_COMPLIANCE_H

#include "trajectory/interior/scaling.h"

typedef struct {
  real spread[NZ];  // how far a unit of cost moves each variable
  real compliance[SOME(NROWS)];
  real stake;  // what the stages could gain one variable at a time, and what broken rows will cost
} Scales;

// A variable is as stiff as the states that it drives make it, and a state moves no farther than
// the others can drive it. `own` is the cost's mean curvature.
INLINE void find_spreads(real spread[NZ], const real own[NZ], const Interior *ip,
                         const Plan *plan) {
  const real root = square_root((real)plan->horizon);
  real stiffness[NZ], coupling[SOME(NF_ENTRIES)], sum[NZ];
  FOR_SHORT (int e = 0; e < NF_ENTRIES; e++)
    coupling[e] = f_row[e] == f_column[e] ? 0 : magnitude(first_entry_of_F(ip, e));
  copy(stiffness, own, NZ);
  UNROLL_BY(1) for (int round = 0; round < SPREADING_ROUNDS; round++) {
    copy(sum, own, NZ);
    FOR_SHORT (int e = 0; e < NF_ENTRIES; e++)
      sum[f_column[e]] += coupling[e] * coupling[e] * stiffness[f_row[e]];
    copy(stiffness, sum, NZ);
  }
  for (int j = 0; j < NZ; j++) {
    spread[j] = 1 / square_root(stiffness[j]);
    // Where the cost is linear or nearly so, only the sizes can tell.
    if (!IS_CURVED)
      spread[j] = smaller(spread[j], root * ip->size.of[j] / square_root(ip->size.cost));
  }
  UNROLL_BY(1) for (int round = 0; round <= SPREADING_ROUNDS; round++) {
    memset(sum, 0, sizeof sum);
    FOR_SHORT (int e = 0; e < NF_ENTRIES; e++)
      if (round > 0 && coupling[e] > 0) sum[f_row[e]] += root * coupling[e] * spread[f_column[e]];
    for (int j = 0; j < NZ; j++) {
      if (sum[j] > 0) spread[j] = smaller(spread[j], sum[j]);
      const bool is_final = j >= NX || round == SPREADING_ROUNDS;
      if (is_final && !is_finite(spread[j])) spread[j] = 1 + magnitude(plan->knot[0].z[j]);
    }
  }
}

INLINE real sum_squared_slopes(const Interior *ip, const Plan *plan, int j) {
  vreal sum = splat(0);
  FOR_BLOCKS (plan)
    sum += ip->block[first / LANES].gradient[j] * ip->block[first / LANES].gradient[j];
  return lane_sum(sum);
}

INLINE real sum_squared_violations(const Interior *ip, const Plan *plan, const real compliance[]) {
  vreal sum = splat(0);
  FOR_BLOCKS (plan) {
    FOR_PLAIN_ROWS (i, plan) {
      const vreal c = ip->block[first / LANES].rows[i].c;
      if (is_bound(i) || !any(is_two_sided(i) ? c != 0 : c > 0)) continue;
      const vreal broken = is_two_sided(i) ? c : vlarger(splat(0), c);
      sum += broken / compliance[i] * broken;
    }
  }
  return lane_sum(sum);
}

// With a curved cost, the sizes follow from these scales. That spares the step their own search.
INLINE void derive_sizes(Sizes *size, const Scales *scales, const Plan *plan) {
  const real root = square_root(scales->stake / (real)plan->horizon);
  size->cost = size->stake = scales->stake;
  for (int j = 0; j < NZ; j++) size->of[j] = root * scales->spread[j];
  for (int i = 0; i < NROWS; i++) {
    real terms = 0;
    FOR_ENTRIES (e, i) terms += size->entry[e] * magnitude(plan->knot[0].z[row_column[e]]);
    size->of_row[i] = root * square_root(scales->compliance[i]);
    size->row_rounding[i] = ROUNDING * (terms + size->of_row[i]);
  }
}

OUTLINE void find_scales(Scales *scales, Interior *ip, const Plan *plan) {
  real own[NZ], gain = 0;
  for (int j = 0; j < NZ; j++) own[j] = sum_curvature(ip, plan, j) / (real)plan->horizon;
  find_spreads(scales->spread, own, ip, plan);
  for (int j = 0; j < NZ; j++)
    gain += sum_squared_slopes(ip, plan, j) * scales->spread[j] * scales->spread[j];
  for (int i = 0; i < NROWS; i++) {
    real reach = 0;
    FOR_ENTRIES (e, i) {
      const real constant = magnitude(row_slope[e]);
      if (IS_CURVED) ip->size.entry[e] = constant > 0 ? constant : largest_entry(ip, plan, e);
      reach += ip->size.entry[e] * scales->spread[row_column[e]];
    }
    scales->compliance[i] = reach * reach > 0 ? reach * reach : 1;
  }
  const real least = IS_CURVED ? EPSILON * magnitude(plan->cost) + NO_STAKE : ip->size.stake;
  scales->stake = larger(gain, least) + sum_squared_violations(ip, plan, scales->compliance);
  if (IS_CURVED) derive_sizes(&ip->size, scales, plan);
}

#endif
