// The subproblem of a real-time step: the cost's convex model, the linearised dynamics, and the
// rows.
//
// It takes the Newton steps of newton.h, toward one point of the central path. Each starts from the
// linearisation point z, so the last one's k and K are a whole plan, however early the budget ends.
#ifndef CODEGEN_INTERIOR_SUBPROBLEM_H
#define CODEGEN_INTERIOR_SUBPROBLEM_H

#include "trajectory/interior/start.h"
#include "trajectory/interior/tightening.h"

#if HAS_BENDS

#define FOR_CURVED_ROWS(i, plan) FOR_HOT_ROWS (i, plan) if (row_is_curved[i])

// gradient -= M moved,  for one entry of a symmetric matrix M.
INLINE void take_slope_back(Block *block, int place, vreal entry) {
  const int i = kkt_row[place], j = kkt_column[place];
  block->gradient[i] -= entry * block->moved[j];
  if (i != j) block->gradient[j] -= entry * block->moved[i];
}

// Rows that are curved, and kinks, are cheap to expand, and their first expansion holds only
// nearby. So expand them about the iterate z + moved, and carry that expansion back to z. `alpha`
// is the last step's length, and 0 before the first.
OUTLINE void expand_bends(Interior *ip, const Plan *plan, real alpha) {
  FOR_BLOCKS (plan) {
    Block *block = &ip->block[first / LANES];
    vreal z[NZ], p[P_SIZE], bend[SOME(NBEND)];
    vreal *H = block->hessian[CONVEX_HESSIAN], *first_H = block->hessian[EXACT_HESSIAN];
    if (alpha == 0) {
      memset(block->moved, 0, sizeof block->moved);
      memcpy(block->cost_slope, block->gradient, sizeof block->gradient);
      memcpy(first_H, H, sizeof block->hessian[0]);
    }
    for (int j = 0; j < NZ; j++) z[j] = block->z[j] + block->moved[j];
    load_parameters(p, ip, plan, first);
    if (NKINKS > 0 && alpha > 0) {
      update_kinks(ip, block, z, p, alpha);
      load_kinks(p, ip, block);
      clear_cost(block, plan, first);
      if (first < plan->horizon) expand_stages_of(block, ip, plan, first, z, p);
      if (first + LANES > plan->horizon) expand_last_knot(block, plan, first, z, p, CONVEX_HESSIAN);
      for (int place = 0; place < NKKT; place++) take_slope_back(block, place, H[place]);
    } else if (alpha > 0) {
      memcpy(block->gradient, block->cost_slope, sizeof block->gradient);
      for (int e = 0; e < NBEND; e++) H[bend_place[e]] = first_H[bend_place[e]];
    }
    if (alpha > 0) {
      vreal G[SOME(NROW_ENTRIES)];
      model_row_jacobian(G, z, p);
      FOR_CURVED_ROWS (i, plan) {
        FOR_HOT_ENTRIES (e, i) {
          block->G[e] = only(is_on(&block->rows[i]), G[e]);
          block->rows[i].c -= block->G[e] * block->moved[row_column[e]];
        }
      }
    }
    if (NBEND > 0) bend_rows(bend, block, z, p);
    for (int e = 0; e < NBEND; e++) {
      const vreal entry = convex_part(bend, e);
      H[bend_place[e]] += entry, take_slope_back(block, bend_place[e], entry);
    }
  }
}

// Move the iterate, and set the curved rows there. Returns whether all has settled.
OUTLINE bool follow_bends(Interior *ip, const Plan *plan, real alpha) {
  bool is_settled = true;
  FOR_BLOCKS (plan) {
    Block *block = &ip->block[first / LANES];
    vreal z[NZ], p[P_SIZE];
    for (int j = 0; j < NZ; j++) {
      block->moved[j] += alpha * (block->dz[j] - block->moved[j]);
      z[j] = block->z[j] + block->moved[j];
    }
    load_parameters(p, ip, plan, first);
    is_settled &= are_kinks_settled(ip, block, z, p, knots_from(first) <= (real)plan->horizon);
#if NG > 0
    vreal c[NG], limit[NG];
    find_constraints(c, limit, plan, first, z, p);
    FOR_CURVED_ROWS (i, plan) {
      Row *r = &block->rows[i];
      r->c = only(is_on(r), c[i - NBOUNDS]);
      if (is_tightened(plan, i)) r->c += margin_of(ip, r, i, first);
      const vreal broken = is_two_sided(i) ? vfabs(r->c + r->s - r->p) : r->c - r->p;
      const real allowed = is_two_sided(i) ? CURVED_EQUALITY * ip->size.of_row[i] : 0;
      is_settled &= !any(broken > allowed + ip->delta[i] * vfabs(r->dy));
    }
#endif
  }
  return is_settled;
}

#else

#define expand_bends(ip, plan, alpha) (void)(alpha)
#define follow_bends(ip, plan, alpha) true

#endif

OUTLINE void step_rows(Interior *restrict ip, const Plan *restrict plan, Lengths length) {
  FOR_BLOCKS (plan) {
    FOR_PLAIN_ROWS (i, plan) {
      Row *r = &ip->block[first / LANES].rows[i];
      const vreal dy = length.dual * r->dy;
      r->s += length.primal * r->ds, r->y += dy, r->a += dy;
      if (has_excess(plan, i)) r->p += length.primal * r->dp, r->b -= dy;
    }
  }
}

// Whether the full step keeps the rows in the first half of the horizon.
OUTLINE bool keeps_near_rows(const Interior *ip, const Plan *plan) {
  for (int first = 0; 2 * first < plan->horizon; first += LANES) {
    FOR_ROWS (i, plan) {
      const Row *r = &ip->block[first / LANES].rows[i];
      const vmask is_near = 2 * knots_from(first) < (real)plan->horizon;
      if (any(((r->s + r->ds < 0) | (r->p + r->dp < 0)) & is_near)) return false;
    }
  }
  return true;
}

// A short step is jammed on the limits, and a higher barrier frees it. Then it goes back to mu.
INLINE void unjam(Interior *ip, real alpha, real mu) {
  if (alpha < JAMMED_STEP) ip->mu = smaller(JAM_RAISE * ip->mu, MOST_JAM_RAISE * mu);
  else if (alpha > GOOD_STEP) ip->mu = larger(mu, ip->mu / (alpha == 1 ? JAM_DROP : JAM_RAISE));
}

// Returns STATUS_CONVERGED after a full step, STATUS_MAX_ITERATIONS if the budget ends before that,
// and STATUS_NOT_CONVEX if the last factorisation failed, which leaves no step. Where the whole
// problem is a QP, the next steps go on with the same one, and can see to its far end.
OUTLINE Status solve_subproblem(Interior *ip, Plan *plan) {
  Status status = STATUS_MAX_ITERATIONS;
  const real mu = ip->mu;
  real alpha = 0;
  for (int count = 0; count < ip->options.qp_iterations; count++) {
    if (status != STATUS_NOT_CONVEX) {
      expand_bends(ip, plan, alpha);
      weigh_rows(ip, plan);
    }
    if (!sweep_backward(ip, plan, CONVEX_HESSIAN, ip->regularisation) || !sweep_forward(ip, plan)) {
      ip->regularisation = larger(REGULARISATION_UP * ip->regularisation, RETRY_REGULARISATION);
      status = STATUS_NOT_CONVEX;
      continue;
    }
    const Lengths length = expand_step(ip, plan);
    const bool is_full = length.primal == 1 && length.dual == 1, is_timid = ip->mu > JAM_DROP * mu;
    const bool is_enough =
        IS_QP && IS_CURVED && count + 1 >= ENOUGH_QP_STEPS && keeps_near_rows(ip, plan);
    step_rows(ip, plan, length);
    unjam(ip, length.primal, mu);
    alpha = larger(length.primal, SMALLEST);
    const bool is_solved = (follow_bends(ip, plan, alpha) && is_full) || is_enough;
    status = is_solved ? STATUS_CONVERGED : STATUS_MAX_ITERATIONS;
    if (is_solved && !is_timid && !plan->spends_budget) break;
  }
  return status;
}

#endif
