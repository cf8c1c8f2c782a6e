// A primal-dual interior point with elastic rows, on the Riccati recursion:
//
//   minimise  l_N(x_N) + sum_k l_k(z_k) + rho sum p - mu sum (log s + log p)
//   subject to  x_{k+1} = f_k(z_k),  c(z_k) + s - p = 0
//
// as the barrier mu goes to zero. The loop is that of [WB]. The excess p makes every linearisation
// feasible, as in [GOT], so there is no restoration phase: the penalty rho grows until p vanishes,
// and if it never does, the iterate is the plan that breaks the rows least.
#ifndef CODEGEN_INTERIOR_METHOD_H
#define CODEGEN_INTERIOR_METHOD_H

#include "trajectory/interior/finish.h"

// Whether Gauss-Newton's Hessian can stand in for an exact one that is indefinite.
INLINE bool has_convex_stand_in(const Interior *ip) {
  return EVERY_CONTROL_COSTS && NKINKS == 0 && NFREE == 0 && ip->options.hessian != HESSIAN_EXACT && ip->stand_ins < STAND_INS;
}

// Factorise with the exact Hessian, with the convex one, or with as much regularisation as it takes.
OUTLINE bool find_newton_step(Interior *ip, Plan *plan) {
  weigh_rows(ip, plan);
  ip->curving = EXACT_HESSIAN, ip->was_convex = true;
  while (ip->regularisation <= MOST_REGULARISATION) {
    ip->used_regularisation = ip->regularisation;
    if (sweep_backward(ip, plan, ip->curving, ip->regularisation) && sweep_forward(ip, plan))
      return true;
    ip->was_convex = false;
    if (ip->curving == EXACT_HESSIAN && has_convex_stand_in(ip)) ip->curving = CONVEX_HESSIAN;
    else ip->regularisation = larger(REGULARISATION_UP * ip->regularisation, LEAST_REGULARISATION);
  }
  FOR_BLOCKS (plan) memset(ip->block[first / LANES].dz, 0, sizeof ip->block->dz);
  return false;
}

// Raising the penalty is to shrink the cost beside it, so all that balances the penalty grows too.
INLINE void raise_penalty(Interior *ip, const Plan *plan) {
  FOR_BLOCKS (plan) {
    Block *block = &ip->block[first / LANES];
    for (int i = 0; i < NX; i++) block->costate[i] *= PENALTY_GROWTH;
    FOR_ROWS (i, plan) {
      Row *r = &block->row[i];
      const vreal to_limit = choose(is_on(r), r->limit / price_of(ip, r, i), splat(1));
      const vreal growth = vsmaller(to_limit, splat(PENALTY_GROWTH));
      r->y *= growth, r->a *= growth;
      if (!is_bound(i)) r->b *= growth;
    }
  }
  for (int i = 0; i < NROWS; i++) ip->price[i] *= PENALTY_GROWTH;
  ip->rho *= PENALTY_GROWTH, ip->mu *= MU_WITH_PENALTY;
}

// While the barrier problem is solved, raise the penalty or lower the barrier. At a KKT point of
// the whole problem, the status says whether it is feasible.
OUTLINE Status update_parameters(Interior *ip, Plan *plan) {
  if (!is_centred(ip, plan) && !is_kkt_point(ip, plan)) return STATUS_RUNNING;
  resize(ip, plan);
  measure_errors(ip, plan);
  while (is_centred(ip, plan) || is_kkt_point(ip, plan)) {
    const real price = ip->error.least_price, size = penalised_size(ip);
    if (price < LAST_PENALTY * larger(ip->size.own_cost, ip->size.first_cost)) {
      raise_penalty(ip, plan);
      resize(ip, plan);
      const Status status = expand_or_step_aside(ip, plan, 0, has_curvature(ip, plan));
      measure_errors(ip, plan);
      return status;
    }
    if (is_kkt_point(ip, plan) && ip->error.is_feasible) return STATUS_CONVERGED;
    if (is_finite(price) && !ip->error.is_feasible && kkt_residual(ip, plan) <= LOOSE * square_root(tolerance_of(&ip->options)) && ip->error.feasibility <= ip->options.constraint_tolerance) return STATUS_INFEASIBLE;
    // An equality is off by mu over its price, which may call for less than the gap does.
    const real least = least_barrier(ip, plan) * (is_kkt_point(ip, plan) ? 0 : 1);
    const real mu = larger(ip->mu * smaller(BARRIER_SHRINK, square_root(ip->mu / size)), least);
    if (!(mu < ip->mu)) break;
    ip->mu = mu, ip->start_share = FIRST_BARRIER;
    if (NKINKS > 0) return narrow_kinks(ip, plan);
    if (least == 0) break;
  }
  return STATUS_RUNNING;
}

// The second-order condition: the exact Hessian has the right inertia without regularisation.
INLINE bool is_minimum(Interior *ip, Plan *plan) {
  if (ip->curving == EXACT_HESSIAN && ip->used_regularisation <= LEAST_REGULARISATION) return true;
  weigh_rows(ip, plan);
  return sweep_backward(ip, plan, EXACT_HESSIAN, LEAST_REGULARISATION * (penalised_size(ip) / ip->size.cost));
}

// Where the constraints are not affine, a cold start may end where they are broken least but not
// met. So it gets one more try, from its controls' rollout or else with every state at the start.
// The fallback has the guess until then, and the first result after.
INLINE Status try_second_start(Interior *ip, Plan *plan, Status status) {
  const Start start = ip->second_start;
  const real violation = status == STATUS_INFEASIBLE ? ip->error.violation : INFINITE;
  if (start == START_NONE) {
    if (!(ip->first_violation < violation)) return status;
    restore_plan(plan);
    adopt_plan(ip, plan);
    return STATUS_INFEASIBLE;
  }
  if (status == STATUS_INFEASIBLE) land_on_bounds(ip, plan);
  restore_plan(plan);
  for (int k = 0; k <= plan->horizon; k++)
    for (int j = 0; j < NZ; j++) plan->knot[k].fallback[j] = AT_KNOT(ip, k, z[j]);
  ip->second_start = START_NONE, ip->first_violation = violation;
  ip->first_penalty *= SECOND_PENALTY, ip->cost_before_nudge = INFINITE;
  forget_multipliers(ip, plan);
  if (start == START_AT_REST || !follow_dynamics(plan, 0)) hold_start(plan);
  status = survey_plan(ip, plan, false);
  return status == STATUS_RUNNING ? start_afar(ip, plan, FIRST_BARRIER) : status;
}

// What to do where the iterations have ended. A saddle is left, unless that failed to help before.
// And a solve that did worse than its feasible guess goes back there, to stay near it.
OUTLINE Status conclude(Interior *ip, Plan *plan, Status status) {
  const real cost = plan->cost + ip->error.excess_cost;
  const bool is_stationary = status == STATUS_CONVERGED || status == STATUS_INFEASIBLE;
  if (is_stationary && is_worse(ip->cost_before_nudge, cost, &ip->options) && !is_minimum(ip, plan)) {
    ip->cost_before_nudge = cost;
    return start_afar(ip, plan, NUDGED_BARRIER);
  }
  const bool is_better = status == STATUS_CONVERGED && !is_worse(plan->cost + ip->error.soft_cost, ip->guess_cost + ip->guess_slack, &ip->options);
  if (is_better) return status;
  if (!is_finite(ip->guess_cost)) return try_second_start(ip, plan, status);
  restore_plan(plan);
  forget_multipliers(ip, plan);
  if (ip->is_retried) return load_iterate(ip, plan), STATUS_STALLED;
  ip->is_retried = true;
  status = survey_plan(ip, plan, false);
  return status == STATUS_RUNNING ? start_at_barrier(ip, plan, PROBING_BARRIER * SHORT_STEP) : status;
}

// One iteration: find the Newton step, search along it, expand, and update the parameters.
OUTLINE Status interior_iterate(Interior *ip, Plan *plan) {
  plan->iterations++;
  if (!find_newton_step(ip, plan)) return conclude(ip, plan, STATUS_STALLED);
  const real alpha = ip->step_size = search_and_step(ip, plan);
  if (ip->curving == CONVEX_HESSIAN) ip->stand_ins = alpha < SHORT_STEP ? STAND_INS : ip->stand_ins + 1;
  if (alpha < SHORT_STEP && ip->start_share < FIRST_BARRIER && !ip->is_retried)
    return raise_barrier(ip, plan);
  if (alpha == 0) {
    ip->regularisation = larger(REGULARISATION_JUMP * ip->regularisation, RETRY_REGULARISATION);
    return STATUS_RUNNING;
  }
  const real lowered = ip->regularisation / (alpha == 1 && ip->was_convex ? REGULARISATION_DROP : REGULARISATION_DOWN);
  ip->regularisation = ip->regularisation > LEAST_REGULARISATION ? lowered : 0;
  if (plan->cost < -ip->size.first_cost / (EPSILON * EPSILON) - ip->constants)
    return fail(plan, STATUS_NOT_CONVEX, PART_STAGE_COST, -1, -1);

  Status status = expand_or_step_aside(ip, plan, alpha, has_curvature(ip, plan));
  if (status == STATUS_RUNNING && has_outgrown_sizes(ip, plan)) status = grow_sizes(ip, plan);
  if (status == STATUS_RUNNING) measure_errors(ip, plan), status = update_parameters(ip, plan);
  ip->residual = kkt_residual(ip, plan);
#ifdef TRACE
  TRACE
#endif
  if (status == STATUS_RUNNING && (ip->error.excess_cost * MU_EXCESS + ip->error.gap * MU_GAP) / count_pairs(plan) > ip->mu && alpha < SHORT_STEP) ip->mu *= 2;
  if (status == STATUS_RUNNING && ip->second_start != START_NONE && !ip->error.is_feasible && ip->mu > ip->size.cost * PROBING_BARRIER && plan->iterations >= MOST_INFEASIBLE_ITERATIONS)
    status = STATUS_STALLED;
  return status == STATUS_RUNNING ? status : conclude(ip, plan, status);
}

INLINE void reset_progress(Interior *ip, Plan *plan, const Options *options) {
  ip->options = *options, ip->aside.tries = 0, ip->is_retried = false;
  ip->guess_cost = ip->cost_before_nudge = ip->residual = INFINITE;
  ip->guess_slack = ip->step_size = 0, ip->stand_ins = 0;
  ip->second_start = START_NONE, ip->first_violation = INFINITE, ip->first_penalty = FIRST_PENALTY;
  ip->constants = cost_constants(plan);
}

// Start from the plan, with the multipliers that the iterate has.
OUTLINE Status interior_resume(Interior *ip, Plan *plan, const Options *options) {
  reset_progress(ip, plan, options);
  const Status status = survey_plan(ip, plan, false);
  return status == STATUS_RUNNING ? start_warm_started(ip, plan) : status;
}

OUTLINE Status interior_begin(Interior *ip, Plan *plan, const Options *options, bool has_states) {
  reset_progress(ip, plan, options);
  return start_from_guess(ip, plan, has_states);
}

// Go on from where box-QP DDP got stuck, whose guess the plan's fallback still has.
OUTLINE Status interior_take_over(Interior *ip, Plan *plan, const Options *options, real guess_cost) {
  reset_progress(ip, plan, options);
  ip->guess_cost = guess_cost;
  forget_multipliers(ip, plan);
  const Status status = survey_plan(ip, plan, false);
  return status == STATUS_RUNNING ? start_at_barrier(ip, plan, FIRST_BARRIER) : status;
}

#endif
