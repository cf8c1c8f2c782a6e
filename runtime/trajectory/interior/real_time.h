// The real-time iteration with constraints, after Diehl, Bock and Schlöder, SIAM J. Control Optim.
// 43 (2005): linearise once about the shifted plan, solve the subproblem at a fixed barrier from
// the shifted multipliers, and search along its step with the true dynamics.
//
// The barrier smooths the changes of the active set, so a step or two solve most subproblems.
#ifndef CODEGEN_INTERIOR_REAL_TIME_H
#define CODEGEN_INTERIOR_REAL_TIME_H

#include "trajectory/interior/compliance.h"
#include "trajectory/interior/rollout.h"
#include "trajectory/interior/subproblem.h"

// What the plan can change of the cost, and what it would take to mend its rows.
INLINE real real_time_stake(const Interior *ip, const Plan *plan, const real spread[NZ],
                            const real compliance[]) {
  vreal owed = splat(0);
  for (int i = NBOUNDS; i < NROWS; i++) {
    vreal sum = splat(0);
    FOR_BLOCKS (plan) {
      const Row *r = &ip->block[first / LANES].rows[i];
      if (row_span[i] == SPAN_END && first + LANES <= plan->horizon) continue;
      const vreal broken = is_two_sided(i) ? r->c : vlarger(splat(0), r->c);
      sum += broken * broken;
    }
    owed += sum / compliance[i];
  }
  real gain = 0;
  for (int j = 0; j < NZ; j++) {
    const real slope = lane_sum(ip->size.slope[j]) * spread[j];
    gain += slope * slope / (real)plan->horizon;
  }
  return larger(ip->size.stake, gain) + lane_sum(owed);
}

// Set the barrier, and put every row on its central path. A wild multiplier, as a wrong reading or
// an infeasible step leaves one, would take many steps to come down.
INLINE real recentre(Interior *ip, const Plan *plan) {
  real spread[NZ], compliances[SOME(NROWS)];
  find_spreads(spread, ip, plan);
  find_compliances(compliances, spread, ip, plan);
  const real stake = real_time_stake(ip, plan, spread, compliances);
  const real mu = ip->mu = ip->gap_share * stake / count_pairs(plan);
  set_prices(ip, REAL_TIME_PENALTY * larger(ip->size.cost, stake));
  for (int i = 0; i < NROWS; i++) {
    const real compliance = compliances[i];
    const real at_limit = square_root(mu) * square_root(compliance);
    const real wild = square_root(WILD_MULTIPLIER * stake) / square_root(compliance);
    ip->delta[i] = ELASTICITY * compliance;
    FOR_BLOCKS (plan) {
      Row *r = &ip->block[first / LANES].rows[i];
      if (row_span[i] == SPAN_END && first + LANES <= plan->horizon) continue;
      if (has_excess(plan, i)) centre_elastic_row(r, ip, i, at_limit);
      else centre_plain_row(r, mu, centred_slack(r->c, only(r->y <= wild, r->y), mu, at_limit));
    }
  }
  return stake;
}

// The Lagrangian's slope along the step, which is the step's square in the Hessian's norm.
INLINE real real_time_decrement(const Interior *ip, const Plan *plan) {
  vreal sum = splat(0);
  FOR_BLOCKS (plan) {
    const Block *block = &ip->block[first / LANES];
    for (int j = 0; j < NZ; j++) sum += block->gradient[j] * block->dz[j];
    FOR_ROWS (i, plan) {
      FOR_ENTRIES (e, i) sum += block->rows[i].y * block->G[e] * block->dz[row_column[e]];
    }
  }
  return magnitude(lane_sum(sum));
}

OUTLINE Status real_time_iteration(Interior *ip, Plan *plan) {
  const real tolerance = tolerance_of(&ip->options);
  Status status = survey_plan(ip, plan, false);
  if (status == STATUS_RUNNING && NKINKS > 0 && !ip->keeps_widths) {
    set_widths(ip, plan, ip->gap_share / count_pairs(plan)), ip->keeps_widths = true;
    status = survey_plan(ip, plan, false);
  }
  if (status != STATUS_RUNNING) return status;
  plan->iterations++, ip->has_multipliers = true;

  const real stake = recentre(ip, plan), gap_share = ip->gap_share;
  status = solve_subproblem(ip, plan);
  ip->decrement = status == STATUS_NOT_CONVEX ? stake : real_time_decrement(ip, plan);
  const real regularisation = ip->regularisation;
  const real alpha = ip->step_size = search_rollouts(ip, plan, status);
  if (!is_finite(plan->cost)) return find_not_finite(plan, plan->knot[0].z);

  if (alpha == 1)
    ip->regularisation =
        regularisation > LEAST_REGULARISATION ? regularisation / REGULARISATION_DROP : 0;
  else if (alpha < GOOD_STEP && !EVERY_CONTROL_COSTS)
    ip->regularisation = larger(REGULARISATION_UP * regularisation, RETRY_REGULARISATION);
  const real lowered = larger(GAP_SHRINK * gap_share, GAP_OVER_DECREMENT * ip->decrement / stake);
  ip->gap_share = status == STATUS_CONVERGED ? clamp(lowered, LAST_GAP * tolerance, REAL_TIME_GAP)
                                             : REAL_TIME_GAP;
  set_widths(ip, plan, ip->gap_share / count_pairs(plan));
  ip->residual = (gap_share * stake + ip->decrement) / cost_at_stake(ip, plan);
  const bool is_exact = status == STATUS_CONVERGED && regularisation <= LEAST_REGULARISATION;
  return is_exact && ip->residual <= tolerance && ip->error.is_feasible ? STATUS_CONVERGED
                                                                        : STATUS_RUNNING;
}

// Whether the state is so far from its prediction that the plan's rows no longer tell what it
// breaks.
INLINE bool has_jumped(const Interior *ip, const Plan *plan, const real x[NX_MODEL]) {
  bool is_far = false;
  for (int i = 0; i < NX_MODEL; i++)
    is_far |= !(magnitude(x[i] - plan->knot[0].z[i]) <= JUMP * ip->size.of[i]);
  return is_far;
}

OUTLINE void begin_real_time(Interior *ip, Plan *plan, bool has_states, bool is_warm, bool is_far) {
  if (!is_warm) forget_multipliers(ip, plan), ip->keeps_widths = false;
  if (!is_warm || !ip->was_real_time) {
    FOR_BLOCKS (plan) memset(ip->block[first / LANES].costate, 0, sizeof ip->block->costate);
    ip->regularisation = EVERY_CONTROL_COSTS ? 0
                         : is_warm           ? RETRY_REGULARISATION
                                             : FIRST_REGULARISATION;
    ip->keeps_widths = false;
  }
  if (!is_warm || !ip->was_real_time || is_far || plan->is_changed) ip->gap_share = REAL_TIME_GAP;
  ip->error.excess_cost = 0;
  if (is_warm && is_far) follow_dynamics(plan, 0);
  if (!has_states && !(follow_dynamics(plan, 0) && adopt_plan(ip, plan) && !has_fallen(plan)))
    hold_start(plan);
}

INLINE Status finish_real_time(Interior *ip, Status status) {
  if (is_failure(status)) return ip->has_multipliers = false, status;
  return ip->error.is_feasible ? status : STATUS_CONSTRAINT_VIOLATED;
}

#endif
