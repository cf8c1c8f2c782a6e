// From the interior point's last iterate to the plan that it returns.
#ifndef CODEGEN_INTERIOR_FINISH_H
#define CODEGEN_INTERIOR_FINISH_H

#include "trajectory/interior/start.h"

// Make the step that puts each variable on its active bounds, if they are within `reach` of its
// size. A bound is active where its multiplier outweighs its slack. Returns whether any is.
INLINE bool aim_at_bounds(Interior *ip, const Plan *plan, real reach) {
  const real stage_cost = ip->size.cost / (real)plan->horizon;
  bool is_any = false;
  FOR_BLOCKS (plan) {
    Block *block = &ip->block[first / LANES];
    memset(block->dz, 0, sizeof block->dz);
    FOR_ROWS (i, plan) {
      if (!is_bound(i)) break;
      const Row *r = &block->rows[i];
      const real size = ip->size.of[row_column[i]];
      const vmask is_active = -r->c < size * vsmaller(r->y * (size / stage_cost), splat(reach));
      // Twice as far, since the step is clamped to the bound itself.
      block->dz[row_column[i]] -= only(is_on(r) & is_active, (real)(2 * bound_sign[i]) * r->c);
      is_any |= any(is_on(r) & is_active & (r->c != 0));
    }
  }
  for (int j = NX_MODEL; j < NX; j++) {
    const real move = AT_KNOT(ip, plan->horizon, dz[j]);
    FOR_BLOCKS (plan) ip->block[first / LANES].dz[j] = splat(move);
  }
  return is_any;
}

// A barrier leaves the controls a hair inside their active bounds. Put as many on them as the
// tolerances allow.
OUTLINE void land_on_bounds(Interior *ip, Plan *plan) {
  const bool was_feasible = ip->error.is_feasible;
  const real allowed = plan->cost + tolerance_of(&ip->options) * cost_at_stake(ip, plan);
  for (real reach = FIRST_BARRIER; reach > EPSILON && aim_at_bounds(ip, plan, reach);
       reach *= LANDING_SHRINK) {
    const real cost = evaluate(ip, plan, 1, false);
    measure_errors(ip, plan);
    if (was_feasible ? ip->error.is_feasible && cost <= allowed + ip->size.cost_rounding
                     : is_finite(cost)) {
      FOR_BLOCKS (plan) move_block(ip, plan, first, 1);
      return;
    }
    evaluate(ip, plan, 0, false);
  }
}

// The plan's cost and violation, with sharp kinks and the soft rows' prices. Returns whether it
// breaks a hard row; the fault tells the worst.
OUTLINE bool settle_plan(Interior *ip, Plan *plan) {
#if NKINKS > 0
  real width[NKINKS];
  copy(width, ip->width, NKINKS);
  for (int j = 0; j < NKINKS; j++) ip->width[j] = SMALLEST;
#endif
  adopt_plan(ip, plan);
#if NKINKS > 0
  copy(ip->width, width, NKINKS);
#endif
  real worst = 1;  // over what it is allowed
  plan->violation = 0;
  FOR_BLOCKS (plan) {
    const Block *block = &ip->block[first / LANES];
    for (int i = 0; i < NX_MODEL; i++)
      plan->violation = larger(plan->violation, lane_max(vfabs(block->defect[i])));
    FOR_ROWS (i, plan) {
      const Row *r = &block->rows[i];
      const vreal broken = is_two_sided(i) ? vfabs(r->c) : r->c;
      const real allowed = allowance(ip, ip->size.of_row[i], ip->size.row_rounding[i]);
      for (int lane = 0; lane < LANES && any(broken > 0); lane++) {
        const real amount = LANE(broken, lane), price = LANE(r->limit, lane);
        // What a hard row may be broken by is free, or a high price would magnify it.
        if (is_finite(price)) plan->cost += amount > allowed ? price * amount : 0;
        else plan->violation = larger(plan->violation, amount);
        if (is_finite(price) || !(amount / allowed > worst)) continue;
        worst = amount / allowed;
        plan->fault = (Fault){PART_CONSTRAINT, first + lane, i - NBOUNDS};
      }
    }
  }
  return worst > 1;
}

// A control on its bound has no feedback, of which the barrier leaves a trace.
INLINE void clear_held_gains(Plan *plan) {
  for (int k = 0; k < plan->horizon; k++) {
    Knot *knot = &plan->knot[k];
    for (int a = 0; a < NU; a++) {
      const real u = knot->z[NX + a];
      if (u == knot->u_min[a] || u == knot->u_max[a]) memset(knot->K[a], 0, sizeof knot->K[a]);
    }
  }
}

// Rows and defects need only hold to their rounding. That leaves the cost open if their multipliers
// are huge, as where the problem is all but infeasible.
OUTLINE bool is_cost_resolved(Interior *ip, const Plan *plan) {
  vreal worth = splat(0);
  FOR_BLOCKS (plan) {
    const Block *block = &ip->block[first / LANES], *after = block_after(ip, plan, first);
    for (int i = 0; i < NX_MODEL; i++) {
      const vreal costate = shift_lanes(block->costate[i], after->costate[i]);
      const vreal open =
          vlarger(vfabs(block->defect[i]), LAST_DIGIT * ROUNDING * vfabs(block->z[i]));
      worth += only(knots_from(first) < (real)plan->horizon, vfabs(costate) * open);
    }
    FOR_ROWS (i, plan) {
      const Row *r = &block->rows[i];
      const vreal open = vlarger(vfabs(r->c), splat(LAST_DIGIT * ip->size.row_rounding[i]));
      worth += only(r->limit > LARGEST, vfabs(r->y) * open);
    }
  }
  const real size = larger(magnitude(plan->cost), RESOLVED_STAKE * ip->size.stake);
  return lane_sum(worth) <= UNRESOLVED * square_root(tolerance_of(&ip->options)) * size;
}

OUTLINE Status interior_finish(Interior *ip, Plan *plan, Status status) {
  if (is_failure(status)) return ip->has_multipliers = false, status;
  const bool is_early = status != STATUS_CONVERGED && status != STATUS_INFEASIBLE;
  if (!is_early) land_on_bounds(ip, plan);
  store_iterate(ip, plan);
  if (!is_early) clear_held_gains(plan);
  if (status == STATUS_INFEASIBLE || status == STATUS_STALLED) ip->has_multipliers = false;
  // iLQR promises a trajectory, however early it stops.
  if (is_early && ip->options.intervals == 1 && !follow_dynamics(plan, 0)) store_iterate(ip, plan);
  const bool breaks_row = settle_plan(ip, plan);
  if (!is_finite(plan->cost)) return find_not_finite(plan, plan->knot[0].z);
  if (status == STATUS_CONVERGED) return is_cost_resolved(ip, plan) ? status : STATUS_STALLED;
  if (!breaks_row) return is_early ? status : STATUS_STALLED;
  return is_early ? STATUS_CONSTRAINT_VIOLATED : status;
}

#endif
