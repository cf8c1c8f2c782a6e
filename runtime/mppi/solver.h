// MPPI. The plan's controls are a mean sequence. An update draws samples v = mean + noise, rolls
// each out within the bounds for its cost S, and moves the mean to sum(w v) / sum(w), where
//
//   w = exp(-S / temperature) * density of v about the base / density of v about the mean
//
// With no base, that ratio is 1. The weighted mean draws the noise a second time.
#ifndef CODEGEN_MPPI_SOLVER_H
#define CODEGEN_MPPI_SOLVER_H

#include "mppi/rollout.h"
#include "mppi/weights.h"

// Call task(s, work, item) for each item below count. No item reads what another writes, so the
// desktop, which defines this for threads, gets the same bits in any order.
#ifndef FOR_EACH_ITEM
#define FOR_EACH_ITEM(task, s, count) \
  for (int item = 0; item < (count); item++) task(s, &(s)->plan.integrator, item)
#endif

#define DEFAULT_CONSTRAINT_WEIGHT REAL(1e4)

INLINE void solver_init(Solver *s) {
  memset(&s->options, 0, sizeof s->options);
  s->options.constraint_weight = DEFAULT_CONSTRAINT_WEIGHT;
  s->options.constraint_tolerance = DEFAULT_CONSTRAINT_TOLERANCE;
#ifdef SAMPLES
  s->samples = SAMPLES;
#endif
}

INLINE void solver_restart(Solver *s) {
  restart_plan(&s->plan);
  memset(&s->weights, 0, sizeof s->weights);
  for (int k = 0; k < s->plan.horizon; k++) memset(s->stage[k].move, 0, sizeof s->stage[k].move);
  s->updates = 0, s->mixture.ratio = USUAL_RATIO, s->mixture.is_shifted = false;
}

INLINE void solver_shift(Solver *s) {
  copy(s->mixture.dropped, s->plan.knot[0].z, NZ);
  s->mixture.is_shifted = true;
  shift_plan(&s->plan);
  // The last knot has no control, so its move stays 0.
  for (int k = 0; k < s->plan.horizon; k++) copy(s->stage[k].move, s->stage[k + 1].move, NU);
}

INLINE Status solver_begin(Solver *s, const real x0[NX]) {
  if (s->mixture.is_shifted && is_behind(s, x0)) move_towards_unshifted(s);
  s->mixture.is_shifted = false;
  copy(s->plan.knot[0].z, x0, NX);
  return STATUS_RUNNING;
}

// The next blocks from *next on that have any weight, at most a group. Returns how many.
INLINE int weighted_blocks(int block[GROUP], int *next, const Solver *s) {
  int count = 0;
  for (; *next < BLOCKS_OF(s->samples) && count < GROUP; ++*next)
    if (any_less(splat(0), s->block[*next].weight)) block[count++] = *next;
  return count;
}

// The weighted mean of the normals of one draw.
OUTLINE void average_draw(Solver *s, Integrator *work, int draw) {
  const int first = draw / NU * DRAW_SIZE;
  int block[GROUP] = {0};
  vreal sum[DRAW_SIZE], normal[GROUP][DRAW_SIZE];
  (void)work;
  UNROLL for (int i = 0; i < DRAW_SIZE; i++) sum[i] = splat(0);
  for (int next = 0, count; (count = weighted_blocks(block, &next, s)) > 0;) {
    draw_normals(normal, s->key, block, draw);
    for (int b = 0; b < count; b++) {
      const vreal weight = s->block[block[b]].weight;
      UNROLL for (int i = 0; i < DRAW_SIZE; i++)
        sum[i] += weight * sizes_at(s, block[b] * LANES, first + i) * normal[b][i];
    }
  }
  UNROLL for (int i = 0; i < DRAW_SIZE; i++)
    if (first + i < s->plan.horizon)
      s->stage[first + i].normal[draw % NU] = lane_sum(sum[i]) / s->weights.total;
}

INLINE real average_momentum(const Solver *s) {
  vreal sum = splat(0);
  for (int b = 0; b < BLOCKS_OF(s->samples); b++)
    sum += momentum(s, b * LANES) * s->block[b].weight;
  return lane_sum(sum) / s->weights.total;
}

// The noise is linear in its normals, so their mean gives its mean. Returns the new mean's cost.
OUTLINE real move_mean(Solver *s) {
  const real repeated = average_momentum(s);
  vreal e[NU], normal[NU], noise[NU];
  memset(e, 0, sizeof e);
  FOR_EACH_ITEM(average_draw, s, draw_number(s->plan.horizon - 1, NU));
  for (int k = 0; k < s->plan.horizon; k++) {
    Knot *knot = &s->plan.knot[k];
    const Stage *stage = &s->stage[k];
    for (int a = 0; a < NU; a++) normal[a] = splat(stage->normal[a]);
    colour(noise, e, normal, s, k);
    for (int a = 0; a < NU; a++) {
      const real moved = stage->origin[a] + repeated * stage->move[a] + LANE(noise[a], 0);
      knot->z[NX + a] = clamp(moved, knot->u_min[a], knot->u_max[a]);
    }
  }
  return roll_out_mean(s);
}

// The plan stays as it was. If it is finite itself, the fault names no stage.
OUTLINE Status no_finite_sample(Solver *s) {
  Plan *plan = &s->plan;
  s->weights = (Weights){.free_energy = INFINITE};
  if (is_finite(roll_out_mean(s))) return fail(plan, STATUS_NOT_FINITE, PART_STAGE_COST, -1, -1);
  return find_not_finite(plan, plan->knot[0].z);
}

OUTLINE Status solver_iterate(Solver *s) {
  Plan *plan = &s->plan;
  s->key = stream_key(s->options.seed, s->updates++);
  for (int k = 0; k < plan->horizon; k++) copy(s->stage[k].origin, plan->knot[k].z + NX, NU);
  set_sigma(s);
  set_mixture(&s->mixture);
  if (s->options.has_base) set_offsets(s);
  FOR_EACH_ITEM(roll_out_group, s, groups(s));
  if (!weigh(s)) return no_finite_sample(s);
  adapt_mixture(&s->mixture, s->weights.best > 0);

  // Good samples on both sides of an obstacle have their mean inside it. The best one then wins.
  // In a mixture it wins whenever it is better, so that no update makes the plan worse.
  real cost = move_mean(s);
  const bool is_broken = plan->violation > s->options.constraint_tolerance;
  if (cost > (is_broken || s->options.is_mixed ? s->weights.best_cost : s->weights.worst_cost)) {
    keep_best_only(s);
    cost = move_mean(s);
  }
  for (int k = 0; k < plan->horizon; k++)
    for (int a = 0; a < NU; a++)
      s->stage[k].move[a] = plan->knot[k].z[NX + a] - s->stage[k].origin[a];
  plan->iterations++;
  return is_finite(cost) ? STATUS_RUNNING : find_not_finite(plan, plan->knot[0].z);
}

// Sampling has no test of convergence: it has finished when its updates are done.
INLINE Status solver_finish(Solver *s, Status status) {
  if (is_failure(status)) return status;
  if (s->plan.violation > s->options.constraint_tolerance) return STATUS_CONSTRAINT_VIOLATED;
  return status == STATUS_MAX_ITERATIONS ? STATUS_CONVERGED : status;
}

#endif
