// From the samples' costs S to their weights:  w = exp(-S / temperature - log_ratio) / largest
#ifndef CODEGEN_MPPI_WEIGHTS_H
#define CODEGEN_MPPI_WEIGHTS_H

#include "mppi/state.h"

// The adaptive temperature looks at the lowest costs: a quarter of them, or this many.
#define MAX_RANKED 32
// A weight below exp(-NEGLIGIBLE) counts as none.
#define NEGLIGIBLE 30
#define LEAST_TEMPERATURE REAL(1e-30)

// Put x among the `count` rising numbers of a list that has room for one more.
INLINE void insert_sorted(real *sorted, int count, real x) {
  int i = count;
  for (; i > 0 && sorted[i - 1] > x; i--) sorted[i] = sorted[i - 1];
  sorted[i] = x;
}

// The lowest finite costs in rising order, at most `wanted` of them. Returns how many there are.
OUTLINE int lowest_costs(real lowest[], int wanted, const Solver *s) {
  int count = 0;
  real limit = INFINITE;
  for (int b = 0; b < BLOCKS_OF(s->samples); b++) {
    vreal cost = s->block[b].cost;
    if (!any(cost < limit)) continue;
    for (int lane = 0; lane < LANES; lane++) {
      if (LANE(cost, lane) >= limit) continue;
      insert_sorted(lowest, count < wanted ? count++ : wanted - 1, LANE(cost, lane));
      if (count == wanted) limit = lowest[wanted - 1];
    }
  }
  return count;
}

// Near the best, the j-th lowest cost is about a + b log j, and j times the gap to the next one
// estimates b. The median of those estimates ignores the best sample's luck, any cliff between
// those that crash and those that do not, and all that the worse samples cost.
OUTLINE real adapted_temperature(const real lowest[], int count) {
  real slopes[MAX_RANKED];
  if (count < 2) return 0;
  for (int j = 1; j < count; j++)
    insert_sorted(slopes, j - 1, (real)j * (lowest[j] - lowest[j - 1]));
  return slopes[(count - 2) / 2];
}

// Returns whether any sample has a finite cost.
OUTLINE bool weigh(Solver *s) {
  Weights *weights = &s->weights;
  const int blocks = BLOCKS_OF(s->samples);
  const bool is_adaptive = s->options.temperature == 0;
  real lowest[MAX_RANKED];
  const int ranked = s->samples > 4 * MAX_RANKED ? MAX_RANKED : (s->samples + 3) / 4;
  const int count = lowest_costs(lowest, is_adaptive ? ranked : 1, s);
  if (count == 0) return false;
  const real wished = is_adaptive ? adapted_temperature(lowest, count) : s->options.temperature;
  const real temperature = clamp(wished, LEAST_TEMPERATURE, LARGEST);

  // The logarithms first, so that the largest weight can be 1.
  vreal tops = splat(-INFINITE);
  for (int b = 0; b < blocks; b++) {
    Block *block = &s->block[b];
    block->weight += (lowest[0] - block->cost) / temperature;
    tops = vlarger(block->weight, tops);
  }
  const real top = lane_max(tops);
  if (!is_finite(top)) return false;

  vreal sum = splat(0), squares = splat(0), worst = splat(-INFINITE);
  for (int b = blocks - 1; b >= 0; b--) {
    Block *block = &s->block[b];
    vreal log_weight = block->weight - top;
    const vmask counts = log_weight > -NEGLIGIBLE;
    block->weight = choose(counts, vexp(vlarger(log_weight, splat(-NEGLIGIBLE))), splat(0));
    sum += block->weight, squares += block->weight * block->weight;
    worst = choose(counts, vlarger(block->cost, worst), worst);
    if (!any(log_weight == 0)) continue;
    for (int lane = LANES - 1; lane >= 0; lane--)
      if (LANE(log_weight, lane) == 0) weights->best = b * LANES + lane;
  }

  weights->temperature = temperature;
  weights->total = lane_sum(sum);
  weights->effective_samples = weights->total * weights->total / lane_sum(squares);
  weights->best_cost = LANE(s->block[weights->best / LANES].cost, weights->best % LANES);
  weights->worst_cost = lane_max(worst);
  // -temperature log mean exp(-S / temperature - log_ratio)
  vreal log_mean = vlog(splat(weights->total / (real)s->samples));
  weights->free_energy = lowest[0] - temperature * (top + LANE(log_mean, 0));
  return true;
}

// Take all weight from the other samples.
OUTLINE void keep_best_only(Solver *s) {
  const int best = s->weights.best;
  for (int b = 0; b < BLOCKS_OF(s->samples); b++) s->block[b].weight = splat(0);
  s->block[best / LANES].weight = truth(lane_numbers() == (real)(best % LANES));
  s->weights.total = 1;
}

#endif
