// The duals of an iLQR or GNMS plan, as they cross to Python and back. codegen/solution.py reads
// the first parts of the array:
//
//   the residual, the number of relations, and whether the interior point made the plan
//   the costates, (N + 1) x NX_USER
//   the relations' multipliers, (N + 1) x NRELATIONS
//   what only a warm start needs: the other states' costates and the rows' own multipliers at
//   each knot, and the kinks' widths
#ifndef CODEGEN_DESKTOP_DUALS_H
#define CODEGEN_DESKTOP_DUALS_H

enum { DUALS_RESIDUAL, DUALS_RELATIONS, DUALS_IS_INTERIOR, DUALS_HEAD };

INLINE size_t public_duals(int horizon) {
  return DUALS_HEAD + ((size_t)horizon + 1) * (NX_USER + NRELATIONS);
}

INLINE size_t count_duals(int horizon) {
#if INTERIOR
  return public_duals(horizon) + ((size_t)horizon + 1) * (NX - NX_USER + NROWS) + NKINKS;
#else
  return public_duals(horizon);
#endif
}

// The slopes of the relations' quadratic prices. A row's multiplier comes on top.
INLINE void write_soft_slopes(double *out, const Plan *plan) {
#if NRELATIONS > 0
  vreal z[NZ], p[P_SIZE], slope[NRELATIONS];
  load_shared(p, plan);
  for (int first = 0; first <= plan->horizon; first += LANES) {
    load_block(z, p, plan, first, plan->horizon);
    model_soft_slopes(slope, z, p);
    for (int j = 0; j < NRELATIONS; j++) {
      const vmask holds = is_in_span((real)first + lane_numbers(), relation_span[j], plan->horizon);
      const vreal held = choose(holds, slope[j], splat(0));
      for (int lane = 0; lane < LANES && first + lane <= plan->horizon; lane++)
        out[(size_t)(first + lane) * NRELATIONS + j] = (double)LANE(held, lane);
    }
  }
#else
  (void)out, (void)plan;
#endif
}

#if INTERIOR

// The start's is the slope that the Lagrangian is left with there. A real-time step begins with
// none, so its costates are their own change.
INLINE real costate_at(const Interior *ip, const Plan *plan, int k, int i) {
  if (plan->is_real_time) return AT_KNOT(ip, k, dcostate[i]);
  return k > 0 ? AT_KNOT(ip, k, costate[i]) : AT_KNOT(ip, 0, gradient[i]);
}

INLINE void write_interior_duals(double *out, const Interior *ip, const Plan *plan) {
  const int N = plan->horizon;
  double *costate = out + DUALS_HEAD, *multiplier = costate + ((size_t)N + 1) * NX_USER;
  double *own = out + public_duals(N);
  out[DUALS_RESIDUAL] = (double)ip->residual, out[DUALS_IS_INTERIOR] = true;
  for (int k = 0; k <= N; k++, multiplier += NRELATIONS) {
    for (int i = 0; i < NX; i++)
      *(i < NX_USER ? costate++ : own++) = (double)costate_at(ip, plan, k, i);
    for (int i = 0; i < NROWS; i++) *own++ = (double)AT_KNOT(ip, k, rows[i].y);
#if NRELATIONS > 0
    for (int j = 0; j < NRELATIONS; j++) {
      for (int piece = 0; piece < relation_pieces[j] && relation_row[j] >= 0; piece++)
        multiplier[j] += own[NBOUNDS + relation_row[j] + piece - NROWS];
    }
#endif
  }
#if NKINKS > 0
  write_reals(own, ip->width, NKINKS);
#endif
}

INLINE void read_interior_duals(Interior *ip, const Plan *plan, const double *in) {
  const double *costate = in + DUALS_HEAD, *own = in + public_duals(plan->horizon);
  forget_multipliers(ip, plan);
  for (int k = 0; k <= plan->horizon; k++) {
    for (int i = 0; i < NX; i++) {
      const double value = i < NX_USER ? *costate++ : *own++;
      AT_KNOT(ip, k, costate[i]) = k > 0 ? (real)value : 0;
    }
    for (int i = 0; i < NROWS; i++) AT_KNOT(ip, k, rows[i].y) = (real)*own++;
  }
#if NKINKS > 0
  read_reals(ip->width, own, NKINKS);
#endif
  ip->has_multipliers = ip->keeps_widths = true;
}

#endif

INLINE void write_duals(double *out, const Solver *s) {
  const int N = s->plan.horizon;
  const bool has_plan = is_finite(s->plan.cost);
  for (size_t e = 0; !has_plan && e < count_duals(N); e++) out[e] = (double)NOT_A_NUMBER;
  out[DUALS_RELATIONS] = NRELATIONS;
  if (!has_plan) return;
  write_soft_slopes(out + DUALS_HEAD + ((size_t)N + 1) * NX_USER, &s->plan);
#if !BOX_DDP
  write_interior_duals(out, &s->interior, &s->plan);
#else
#if INTERIOR
  if (s->progress.is_handed_over) return write_interior_duals(out, &s->interior, &s->plan);
  memset(out + public_duals(N), 0, (count_duals(N) - public_duals(N)) * sizeof(double));
#endif
  out[DUALS_RESIDUAL] = (double)s->progress.residual, out[DUALS_IS_INTERIOR] = false;
  for (int k = 0; k <= N; k++)
    write_reals(out + DUALS_HEAD + (size_t)k * NX_USER, s->step[k].costate, NX_USER);
#endif
}

#endif
