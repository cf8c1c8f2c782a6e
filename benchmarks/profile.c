// Appended to desktop/trajectory.c, to time the parts of an iteration between two of them.
// A part changes nothing that the next iteration does not compute afresh.

enum { DERIVATIVES, BACKWARD_PASS, ROLLOUT };

// Enough independent sums to hide the latency of two multiply-add units, in 16 registers.
#define SUMS 12
#define TERMS 20000

static bool run_part(Solver *s, int part) {
  if (part == BACKWARD_PASS) return backward_pass(s) == STATUS_RUNNING;
  if (part == DERIVATIVES) {
    for (int first = 0; first < s->plan.horizon; first += LANES)
      if (expand_block(s, first) != STATUS_RUNNING) return false;
    return s->is_expanded = true;
  }
  Merits merits;
  vreal alpha = splat(1);
  for (int lane = 1; lane < LANES; lane++) LANE(alpha, lane) = LANE(alpha, lane - 1) / 2;
  roll_out(&merits, s, s->plan.knot[0].z, alpha, SHOOT_SINGLE);
  return true;
}

// The shortest time in seconds, or NaN if the part fails. Each needs the one before it.
EXPORT double time_part(void *driver, int part, int repeats) {
  double best = (double)INFINITE;
  for (int repeat = 0; repeat < repeats; repeat++) {
    const double start = now();
    if (!run_part(&((Driver *)driver)->solver, part)) return (double)NOT_A_NUMBER;
    const double elapsed = now() - start;
    if (elapsed < best) best = elapsed;
  }
  return best;
}

// Returns the number of operations, at two for a multiply-add.
EXPORT double run_at_peak(double factor, double *result) {
  vreal sum[SUMS];
  UNROLL for (int i = 0; i < SUMS; i++) sum[i] = splat((real)i);
  for (int term = 0; term < TERMS; term++) {
    UNROLL for (int i = 0; i < SUMS; i++) sum[i] = sum[i] * (real)factor + 1;
  }
  UNROLL for (int i = 1; i < SUMS; i++) sum[0] += sum[i];
  write_reals(result, (const real *)sum, LANES);
  return 2.0 * TERMS * SUMS * LANES;
}
