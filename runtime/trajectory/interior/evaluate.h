// The model along the interior point's iterate: its values, and its derivatives.
#ifndef CODEGEN_INTERIOR_EVALUATE_H
#define CODEGEN_INTERIOR_EVALUATE_H

#include "trajectory/interior/kinks.h"

// The model's parameters at a block of knots.
INLINE void load_parameters(vreal p[P_SIZE], const Interior *ip, const Plan *plan, int first) {
  load_shared(p, plan);
  for (int lane = 0; lane < LANES && NQ > 0; lane++) {
    const Knot *knot = &plan->knot[knot_in_lane(first, lane, plan->horizon)];
    for (int i = 0; i < NQ; i++) LANE(p[P_STAGE_PARAMETERS + i], lane) = knot->q[i];
  }
  p[P_STAGE] = vsmaller(knots_from(first), splat((real)plan->horizon));
  load_kinks(p, ip, &ip->block[first / LANES]);
}

// The bounds of the free parameters and the controls, which are the end of z.
typedef struct {
  vreal low[NZ - NX_MODEL], high[NZ - NX_MODEL];
} Box;

INLINE void load_box(Box *box, const vreal p[P_SIZE]) {
#if NFREE > 0
  for (int i = 0; i < NFREE; i++) box->low[i] = splat(free_min[i]), box->high[i] = splat(free_max[i]);
#endif
  model_bounds(box->low + NFREE, box->high + NFREE, p);
}

OUTLINE void load_bounds(Box *box, const Interior *ip, const Plan *plan, int first) {
  vreal p[P_SIZE];
  load_parameters(p, ip, plan, first);
  load_box(box, p);
}

// The point alpha of the way along the step. Rounding may not take it out of its bounds.
INLINE void move_along(vreal z[NZ], const Block *block, const Box *box, real alpha) {
  for (int j = 0; j < NZ; j++) z[j] = block->z[j] + alpha * block->dz[j];
  for (int j = 0; j < NZ - NX_MODEL; j++)
    z[NX_MODEL + j] = vclamp(z[NX_MODEL + j], box->low[j], box->high[j]);
}

// Set c, and with `is_first`, find which rows are on.
INLINE void evaluate_rows(Block *block, const Plan *plan, int first, const vreal z[NZ],
                          const vreal p[P_SIZE], const Box *box, bool is_first) {
  vreal c[SOME(NROWS)], limit[SOME(NROWS)];
  const vreal k = knots_from(first);
  for (int i = 0; i < NBOUNDS; i++) {
    const int j = row_column[i] - NX_MODEL;
    c[i] = bound_sign[i] > 0 ? z[NX_MODEL + j] - box->high[j] : box->low[j] - z[NX_MODEL + j];
    limit[i] = only(box->low[j] < box->high[j], splat(INFINITE));
  }
#if NG > 0
  model_constraints(c + NBOUNDS, limit + NBOUNDS, z, p);
  if (first + LANES > plan->horizon) {
    vreal last[SOME(NG - NG_CONTROL)], last_limit[SOME(NG - NG_CONTROL)];
    model_terminal_constraints(last, last_limit, z, p);
    for (int i = NBOUNDS + NG_CONTROL, e = 0; i < NROWS; i++, e++) c[i] = last[e], limit[i] = last_limit[e];
  }
#else
  (void)p;
#endif
  FOR_ROWS (i, plan) {
    Row *r = &block->row[i];
    if (is_first) {
      const vreal held = only(is_in_span(k, row_span[i], plan->horizon), vlarger(limit[i], splat(0)));
      r->limit = is_two_sided(i) ? held : choose(c[i] < -FAR, splat(0), held);
    }
    r->c = only(is_on(r), c[i]);
  }
}

// Set the defects and the rows alpha of the way along the step. Returns the cost there, or NaN if
// anything is not finite.
OUTLINE real evaluate(Interior *ip, Plan *plan, real alpha, bool is_first) {
  const real N = (real)plan->horizon;
  vreal cost = splat(0), zero = splat(0);
  FOR_BLOCKS (plan) {
    Block *block = &ip->block[first / LANES];
    const Block *after = block_after(ip, plan, first);
    const vreal k = knots_from(first);
    vreal z[NZ], p[P_SIZE], f[NX], l;
    Box box;
    load_parameters(p, ip, plan, first);
    load_box(&box, p);
    move_along(z, block, &box, alpha);
    if (first < plan->horizon) {
      advance_once(f, &l, z, p, &plan->integrator);
      cost += only(k < N, l);
      for (int i = 0; i < NX_MODEL; i++) {
        const vreal next = shift_lanes(z[i], after->z[i] + alpha * after->dz[i]);
        block->defect[i] = only(k < N, f[i] - next), zero += 0 * block->defect[i];
      }
    }
    if (first + LANES > plan->horizon) model_terminal_cost(&l, z, p), cost += only(k == N, l);
    evaluate_rows(block, plan, first, z, p, &box, is_first);
    FOR_ROWS (i, plan) zero += 0 * block->row[i].c;
  }
  return lane_sum(cost + zero);
}

INLINE void add_at_places(vreal hessian[NKKT], const short *places, const vreal *values, int count,
                          vmask where) {
  for (int e = 0; e < count; e++) hessian[places[e]] += only(where, values[e]);
}

// The stages' share of a block's expansion. `next` has the costates of the knots after them.
INLINE void expand_dynamics(Interior *ip, Plan *plan, int first, const vreal z[NZ],
                            const vreal p[P_SIZE], const vreal next[NX]) {
  Block *block = &ip->block[first / LANES];
  const vmask is_stage = knots_from(first) < (real)plan->horizon;
  vreal *lanes = ip->lanes;
  expand(lanes, z, p, &ip->sensitivities);
  for (int e = 0; e < AT_H && first + LANES > plan->horizon; e++) lanes[e] = only(is_stage, lanes[e]);
  for (int j = 0; j < NZ; j++)
    block->gradient[j] += lanes[AT_LZ + j], ip->size.slope[j] += vfabs(lanes[AT_LZ + j]);
  for (int e = 0; e < NF_ENTRIES; e++) {
    const vreal entry = f_factor[e] * (f_slot[e] < 0 ? splat(1) : lanes[AT_F + f_slot[e]]);
    block->gradient[f_column[e]] += entry * next[f_row[e]];
    ip->size.coupling[e] += only(is_stage, vfabs(entry - (real)(f_row[e] == f_column[e])));
  }
  add_at_places(block->hessian[CONVEX_HESSIAN], hessian_place, lanes + AT_H, NH, is_stage);
  scatter(ip->scattered[0].values, lanes, ROUND_UP(EXPANSION_USED, LANES));
  for (int lane = 0; lane < LANES && first + lane < plan->horizon; lane++)
    ip->stage[first + lane].expansion = ip->scattered[lane];
}

INLINE void expand_last_knot(Interior *ip, const Plan *plan, int first, const vreal z[NZ],
                             const vreal p[P_SIZE], Curving curving) {
  Block *block = &ip->block[first / LANES];
  const vmask is_last = knots_from(first) == (real)plan->horizon;
  const vreal exact = splat((real)curving);
  vreal lx[NX], H[SOME(NH_TERMINAL)];
  model_terminal_expand(lx, H, z, p, &exact);
  add_at_places(block->hessian[curving], terminal_place, H, NH_TERMINAL, is_last);
  for (int i = 0; i < NX && curving == CONVEX_HESSIAN; i++)
    block->gradient[i] += only(is_last, lx[i]), ip->size.slope[i] += only(is_last, vfabs(lx[i]));
}

// Set G and add G'y to the gradient. The convex Hessian takes the rows' curvature only where it is
// upward along an axis.
INLINE void expand_rows(Block *block, const Plan *plan, int first, const vreal z[NZ],
                        const vreal p[P_SIZE]) {
  vreal y[SOME(NG)], bend[SOME(NBEND)];
  model_row_jacobian(block->G, z, p);
  for (int i = 0; i < NROWS; i++) {
    const Row *r = &block->row[i];
    FOR_ENTRIES (e, i) block->G[e] = only(is_on(r), block->G[e]);
    if (!is_bound(i)) y[i - NBOUNDS] = r->y;
  }
  FOR_ROWS (i, plan) FOR_ENTRIES (e, i) block->gradient[row_column[e]] += block->G[e] * block->row[i].y;
  if (NBEND == 0) return;
  model_row_curvature(bend, z, p, y);
  for (int e = 0; e < NBEND; e++) {
    const int place = bend_place[e];
    block->hessian[EXACT_HESSIAN][place] += bend[e];
    if (kkt_row[place] == kkt_column[place])
      block->hessian[CONVEX_HESSIAN][place] += vlarger(splat(0), bend[e]);
  }
}

INLINE bool has_curvature(const Interior *ip, const Plan *plan) {
  return HAS_CURVATURE && ip->options.hessian != HESSIAN_GAUSS_NEWTON && !plan->is_real_time;
}

#if HAS_CURVATURE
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
#endif

COLD Status blame_block(Interior *ip, Plan *plan, int first) {
  const Block *block = &ip->block[first / LANES];
  if (first < plan->horizon && !all_lanes_finite(ip->lanes, AT_H))
    return blame_expansion(plan, ip->lanes, first);
  int lane = 0;
  while (lane + 1 < LANES && first_not_finite(block->gradient, NZ + NROW_ENTRIES + 2 * NKKT, lane) < 0)
    lane++;
  const int k = knot_in_lane(first, lane, plan->horizon);
  const bool is_row = first_not_finite(block->G, NROW_ENTRIES, lane) >= 0;
  const Part part = is_row ? PART_CONSTRAINT : k < plan->horizon ? PART_STAGE_COST : PART_TERMINAL_COST;
  return fail(plan, STATUS_DERIVATIVE_NOT_FINITE, part, k, -1);
}

// The Lagrangian's gradient and Hessians, and the Jacobians, after a step of length alpha.
OUTLINE Status expand_iterate(Interior *ip, Plan *plan, real alpha, bool is_exact) {
  memset(ip->size.slope, 0, sizeof ip->size.slope);
  memset(ip->size.coupling, 0, sizeof ip->size.coupling);
#if HAS_CURVATURE
  const real share = is_exact ? costate_share(ip, plan) : 0;
#endif
  FOR_BLOCKS (plan) {
    Block *block = &ip->block[first / LANES];
    const vreal k = knots_from(first);
    const vmask is_stage = k < (real)plan->horizon;
    vreal z[NZ], p[P_SIZE], next[NX];
    memcpy(z, block->z, sizeof z);
    step_aside(z, &ip->aside);
    load_parameters(p, ip, plan, first);
    update_kinks(ip, block, z, p, alpha);
    load_kinks(p, ip, block);
    for (int i = 0; i < NX; i++)
      next[i] = only(is_stage, shift_lanes(block->costate[i], block_after(ip, plan, first)->costate[i]));
    for (int j = 0; j < NZ; j++) block->gradient[j] = j < NX ? -block->costate[j] : splat(0);
    memset(block->hessian[CONVEX_HESSIAN], 0, sizeof block->hessian[0]);
    if (first < plan->horizon) expand_dynamics(ip, plan, first, z, p, next);
    memcpy(block->hessian[EXACT_HESSIAN], block->hessian[CONVEX_HESSIAN], sizeof block->hessian[0]);
#if HAS_CURVATURE
    if (is_exact && first < plan->horizon) {
      vreal C[SOME(NC)];
      for (int i = 0; i < NX; i++) next[i] *= share;
      expand_curvature(C, z, p, next, &ip->sensitivities);
      add_at_places(block->hessian[EXACT_HESSIAN], curvature_place, C, NC, is_stage);
    }
#else
    (void)is_exact;
#endif
    for (int curving = 0; curving < 2 && first + LANES > plan->horizon; curving++)
      expand_last_knot(ip, plan, first, z, p, (Curving)curving);
    expand_rows(block, plan, first, z, p);
    const bool is_finite = all_lanes_finite(block->gradient, NZ) && all_lanes_finite(block->G, NROW_ENTRIES) &&
                           all_lanes_finite(block->hessian[EXACT_HESSIAN], NKKT);
    if (!is_finite) return blame_block(ip, plan, first);
  }
  return STATUS_RUNNING;
}

// The iterate's states and controls, to the plan and back.
OUTLINE void store_iterate(const Interior *ip, Plan *plan) {
  for (int k = 0; k <= plan->horizon; k++)
    for (int j = 0; j < (k < plan->horizon ? NZ : NX); j++) plan->knot[k].z[j] = AT_KNOT(ip, k, z[j]);
}

// Lanes past the last stage repeat it, so that they give the model no trouble.
OUTLINE void load_iterate(Interior *ip, const Plan *plan) {
  FOR_BLOCKS (plan) {
    Block *block = &ip->block[first / LANES];
    for (int lane = 0; lane < LANES; lane++) {
      for (int j = 0; j < NZ; j++)
        LANE(block->z[j], lane) = plan->knot[knot_in_lane(first, lane, plan->horizon - (j >= NX))].z[j];
    }
    memset(block->dz, 0, sizeof block->dz);
    memset(block->defect, 0, sizeof block->defect);
  }
}

// The same as expand_iterate, where the plan may sit on a root of zero that it cannot leave.
INLINE Status expand_or_step_aside(Interior *ip, Plan *plan, real alpha, bool is_exact) {
  Status status = expand_iterate(ip, plan, alpha, is_exact);
  while (HAS_ROOTS && status != STATUS_RUNNING) {
    store_iterate(ip, plan);
    if (!try_other_side(&ip->aside, plan)) break;
    status = expand_iterate(ip, plan, -1, is_exact);
  }
  return status;
}

#endif
