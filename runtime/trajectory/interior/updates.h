// Changes to the problem that the interior point is solving: its penalty, kinks and sizes.
#ifndef CODEGEN_INTERIOR_UPDATES_H
#define CODEGEN_INTERIOR_UPDATES_H

#include "trajectory/interior/start.h"

INLINE Status expand_again(Interior *ip, Plan *plan) {
  const Status status = expand_or_step_aside(ip, plan, 0, has_curvature(ip, plan));
  measure_errors(ip, plan);
  return status;
}

// Raising the penalty is to shrink the cost beside it, so all that balances the penalty grows too.
INLINE Status raise_penalty(Interior *ip, Plan *plan) {
  if (!is_finite(ip->most_penalty))
    ip->most_penalty = larger(ip->size.own_cost, ip->size.first_cost) / EPSILON;
  FOR_BLOCKS (plan) {
    Block *block = &ip->block[first / LANES];
    for (int i = 0; i < NX; i++) block->costate[i] *= PENALTY_GROWTH;
    FOR_ROWS (i, plan) {
      Row *r = &block->rows[i];
      const vreal to_limit = choose(is_on(r), r->limit / price_of(ip, r, i), splat(1));
      const vreal growth = vsmaller(to_limit, splat(PENALTY_GROWTH));
      r->y *= growth, r->a *= growth;
      if (!is_bound(i)) r->b *= growth;
    }
  }
  for (int i = 0; i < NROWS; i++) ip->price[i] *= PENALTY_GROWTH;
  ip->rho *= PENALTY_GROWTH, ip->mu *= BARRIER_GROWTH;
  resize(ip, plan);
  return expand_again(ip, plan);
}

// Narrower kinks change the model's values and slopes.
INLINE Status narrow_kinks(Interior *ip, Plan *plan) {
  resize_kinks(ip, plan);
  set_widths(ip, plan, ip->mu / ip->size.cost);
  plan->cost = evaluate(ip, plan, 0, false);
  ip->used_regularisation = INFINITE;
  return expand_again(ip, plan);
}

// Go on with the sizes that the iterate has shown, and a barrier and a penalty to match.
INLINE Status grow_sizes(Interior *ip, Plan *plan) {
  Sizes *size = &ip->size;
  const real before = size->cost, share = smaller(ip->mu / before, FIRST_BARRIER);
  resize(ip, plan);
  resize_kinks(ip, plan);
  size->cost = larger(size->cost, before);
  size->first_cost = larger(size->first_cost, size->own_cost);
  const real start_share = ip->start_share;
  const Status status = start_at_barrier(ip, plan, share);
  ip->start_share = start_share;
  return status;
}

#endif
