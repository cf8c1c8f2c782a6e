// The model's derivatives along the interior point's iterate.
#ifndef CODEGEN_INTERIOR_EXPAND_H
#define CODEGEN_INTERIOR_EXPAND_H

#include "trajectory/interior/evaluate.h"

INLINE void add_at_places(vreal hessian[NKKT], const short *places, const vreal *values, int count,
                          vmask where) {
  FOR_SHORT (int e = 0; e < count; e++) hessian[places[e]] += only(where, values[e]);
}

INLINE void clear_cost(Block *block, const Plan *plan, int first) {
  vreal *H = block->hessian[CONVEX_HESSIAN];
  FOR_SHORT (int j = 0; j < NZ; j++) block->gradient[j] = splat(0);
  FOR_SHORT (int e = 0; e < NKKT_STAGE; e++) H[e] = splat(0);
  for (int e = NKKT_STAGE; e < NKKT && first + LANES > plan->horizon; e++) H[e] = splat(0);
}

// Add the stages' gradients and convex Hessians at z. All of their expansion is left in `lanes`.
OUTLINE void expand_stages_of(Block *block, Interior *ip, const Plan *plan, int first,
                              const vreal z[NZ], const vreal p[P_SIZE]) {
  const vmask is_stage = knots_from(first) < (real)plan->horizon;
  vreal *lanes = ip->lanes;
  expand(lanes, z, p, &ip->sensitivities);
  if (first + LANES > plan->horizon)
    for (int e = 0; e < AT_H; e++) lanes[e] = only(is_stage, lanes[e]);
  FOR_SHORT (int j = 0; j < NZ; j++) block->gradient[j] += lanes[AT_LZ + j];
  add_at_places(block->hessian[CONVEX_HESSIAN], hessian_place, lanes + AT_H, NH, is_stage);
}

// The same for the last knot. Its gradient goes in with the convex Hessian.
OUTLINE void expand_last_knot(Block *block, const Plan *plan, int first, const vreal z[NZ],
                              const vreal p[P_SIZE], Curving curving) {
  const vmask is_last = knots_from(first) == (real)plan->horizon;
  const vreal exact = splat((real)curving);
  vreal lx[NX], H[SOME(NH_TERMINAL)];
  model_terminal_expand(lx, H, z, p, &exact);
  add_at_places(block->hessian[curving], terminal_place, H, NH_TERMINAL, is_last);
  for (int i = 0; i < NX && curving == CONVEX_HESSIAN; i++)
    block->gradient[i] += only(is_last, lx[i]);
}

INLINE vreal entry_of_F(const vreal *lanes, int e) {
  return f_factor[e] * (f_slot[e] < 0 ? splat(1) : lanes[AT_F + f_slot[e]]);
}

// Derivatives that were taken next to a root of zero are no measure of any size.
INLINE bool needs_sizes(const Interior *ip, const Plan *plan) {
  if (IS_CURVED && plan->is_real_time) return false;
#if HAS_ROOTS
  return ip->aside.tries == 0 || ip->aside.pull > 0;
#else
  return (void)ip, true;
#endif
}

// Hand each stage its F, for the sweeps.
INLINE void store_jacobians(Interior *ip, const Plan *plan, int first) {
  const vmask is_stage = knots_from(first) < (real)plan->horizon;
  for (int e = 0; e < NF_ENTRIES && needs_sizes(ip, plan); e++) {
    const real identity = (real)(f_row[e] == f_column[e]);
    ip->size.coupling[e] += only(is_stage, vfabs(entry_of_F(ip->lanes, e) - identity));
  }
#if LANES == 1
  FOR_SHORT (int e = AT_F; e < AT_H; e++) ip->stage[first].expansion.values[e] = ip->lanes[e];
#else
  scatter(ip->scattered[0].values, ip->lanes, ROUND_UP(EXPANSION_USED, LANES));
  for (int lane = 0; lane < LANES && first + lane < plan->horizon; lane++)
    ip->stage[first + lane].expansion = ip->scattered[lane];
#endif
}

OUTLINE void expand_rows(Block *block, const vreal z[NZ], const vreal p[P_SIZE]) {
  model_row_jacobian(block->G, z, p);
  UNROLL_ROWS for (int i = 0; i < NROWS; i++) {
    FOR_HOT_ENTRIES (e, i) block->G[e] = only(is_on(&block->rows[i]), block->G[e]);
  }
}

// The Hessian of y'c.
INLINE void bend_rows(vreal bend[SOME(NBEND)], const Block *block, const vreal z[NZ],
                      const vreal p[P_SIZE]) {
  vreal y[SOME(NG)];
  for (int i = NBOUNDS; i < NROWS; i++) y[i - NBOUNDS] = block->rows[i].y;
  model_row_curvature(bend, z, p, y);
}

// No entry of a convex Hessian exceeds the geometric mean of two on its diagonal, and those are not
// negative. Clamping to that leaves a convex row's curvature as it is, and drops a concave one's.
INLINE vreal convex_part(const vreal bend[SOME(NBEND)], int e) {
  const vreal one = vlarger(splat(0), bend[bend_diagonal[2 * e]]);
  if (bend_diagonal[2 * e] == e) return one;
  const vreal most = vsqrt(one) * vsqrt(vlarger(splat(0), bend[bend_diagonal[2 * e + 1]]));
  return vclamp(bend[e], -most, most);
}

INLINE bool has_curvature(const Interior *ip, const Plan *plan) {
  return HAS_CURVATURE && ip->options.hessian != HESSIAN_GAUSS_NEWTON && !plan->is_real_time;
}

// Regularisation inflates the costates, and they the curvature that it must outweigh. So the
// Hessian sees them at no more than the price of a row.
INLINE real costate_share(const Interior *ip, const Plan *plan) {
  vreal largest = splat(0);
  FOR_BLOCKS (plan) {
    for (int i = 0; i < NX; i++)
      largest = vlarger(largest, vfabs(ip->block[first / LANES].costate[i]) * ip->size.of[i]);
  }
  const real peak = lane_max(largest);
  return peak > ip->rho ? ip->rho / peak : 1;
}

INLINE bool is_expansion_finite(const Interior *ip, const Plan *plan, int first) {
  const Block *block = &ip->block[first / LANES];
  const Curving used = plan->is_real_time ? CONVEX_HESSIAN : EXACT_HESSIAN;
  return all_lanes_finite(block->gradient, NZ) && all_lanes_finite(block->G, NROW_ENTRIES) &&
         all_lanes_finite(block->hessian[used], NKKT_STAGE) &&
         (first + LANES <= plan->horizon || all_lanes_finite(block->hessian[used], NKKT)) &&
         (first == plan->horizon || all_lanes_finite(ip->lanes + AT_F, NF));
}

COLD Status blame_block(Interior *ip, Plan *plan, int first) {
  const Block *block = &ip->block[first / LANES];
  if (first < plan->horizon && !all_lanes_finite(ip->lanes, AT_H))
    return blame_expansion(plan, ip->lanes, first);
  int lane = 0;
  while (lane + 1 < LANES &&
         first_not_finite(block->gradient, NZ + NROW_ENTRIES + 2 * NKKT, lane) < 0)
    lane++;
  const int k = knot_in_lane(first, lane, plan->horizon);
  const bool is_row = first_not_finite(block->G, NROW_ENTRIES, lane) >= 0;
  const Part part = is_row              ? PART_CONSTRAINT
                    : k < plan->horizon ? PART_STAGE_COST
                                        : PART_TERMINAL_COST;
  return fail(plan, STATUS_DERIVATIVE_NOT_FINITE, part, k, -1);
}

// Turn the cost's derivatives into the Lagrangian's. `share` is that of the costates that the exact
// Hessian sees, and 0 if it is not wanted.
INLINE void add_multipliers(Interior *ip, const Plan *plan, int first, const vreal z[NZ],
                            const vreal p[P_SIZE], real share) {
  Block *block = &ip->block[first / LANES];
  const Block *after = block_after(ip, plan, first);
  const vmask is_stage = knots_from(first) < (real)plan->horizon;
  vreal next[NX], bend[SOME(NBEND)];
  for (int i = 0; i < NX; i++) {
    next[i] = only(is_stage, shift_lanes(block->costate[i], after->costate[i]));
    block->gradient[i] -= block->costate[i];
  }
  for (int e = 0; e < NF_ENTRIES && first < plan->horizon; e++)
    block->gradient[f_column[e]] += entry_of_F(ip->lanes, e) * next[f_row[e]];
  FOR_ROWS (i, plan) {
    FOR_ENTRIES (e, i) block->gradient[row_column[e]] += block->G[e] * block->rows[i].y;
  }
#if HAS_CURVATURE
  if (share > 0 && first < plan->horizon) {
    vreal C[SOME(NC)];
    for (int i = 0; i < NX; i++) next[i] *= share;
    expand_curvature(C, z, p, next, &ip->sensitivities);
    add_at_places(block->hessian[EXACT_HESSIAN], curvature_place, C, NC, is_stage);
  }
#else
  (void)share;
#endif
  if (NBEND > 0) bend_rows(bend, block, z, p);
  for (int e = 0; e < NBEND; e++) {
    block->hessian[EXACT_HESSIAN][bend_place[e]] += bend[e];
    block->hessian[CONVEX_HESSIAN][bend_place[e]] += convex_part(bend, e);
  }
}

// The Jacobians, and the Lagrangian's gradient and Hessians, after a step of length alpha. A
// real-time step takes those of the cost alone.
OUTLINE Status expand_iterate(Interior *ip, Plan *plan, real alpha, bool is_exact) {
  const real share = is_exact ? costate_share(ip, plan) : 0;
  if (needs_sizes(ip, plan)) {
    memset(ip->size.slope, 0, sizeof ip->size.slope);
    memset(ip->size.coupling, 0, sizeof ip->size.coupling);
  }
  FOR_BLOCKS (plan) {
    Block *block = &ip->block[first / LANES];
    vreal z[NZ], p[P_SIZE], *H = block->hessian[CONVEX_HESSIAN];
    memcpy(z, block->z, sizeof z);
    load_parameters(p, ip, plan, first);
    step_aside(z, p, &ip->aside);
    update_kinks(ip, block, z, p, alpha);
    load_kinks(p, ip, block);
    clear_cost(block, plan, first);
    if (first < plan->horizon) {
      expand_stages_of(block, ip, plan, first, z, p);
      store_jacobians(ip, plan, first);
    }
    if (!plan->is_real_time) memcpy(block->hessian[EXACT_HESSIAN], H, sizeof block->hessian[0]);
    if (first + LANES > plan->horizon) {
      expand_last_knot(block, plan, first, z, p, CONVEX_HESSIAN);
      if (!plan->is_real_time) expand_last_knot(block, plan, first, z, p, EXACT_HESSIAN);
    }
    for (int j = 0; j < NZ && needs_sizes(ip, plan); j++)
      ip->size.slope[j] += vfabs(block->gradient[j]);
    expand_rows(block, z, p);
    if (!plan->is_real_time) add_multipliers(ip, plan, first, z, p, share);
    if (!is_expansion_finite(ip, plan, first)) return blame_block(ip, plan, first);
  }
  return STATUS_RUNNING;
}

// The same as expand_iterate, where the plan may sit on a root of zero that it cannot leave.
OUTLINE Status expand_or_step_aside(Interior *ip, Plan *plan, real alpha, bool is_exact) {
  Status status = expand_iterate(ip, plan, alpha, is_exact);
  while (HAS_ROOTS && status != STATUS_RUNNING) {
    store_iterate(ip, plan);
    if (!try_other_side(&ip->aside, plan)) break;
    status = expand_iterate(ip, plan, -1, is_exact);
  }
  return status;
}

#endif
