// The cost-to-go at each point of a grid, in bounded pieces of work: first the rows, then sweeps.
#ifndef CODEGEN_DESKTOP_DP_TABLE_H
#define CODEGEN_DESKTOP_DP_TABLE_H

#include "desktop/dp/grid_process.h"
#include "dp/lookahead.h"
// After the process that they sweep.
#include "desktop/dp/sweeps.h"

#define ROWS_PER_PIECE 100000
#define TABLE_TOLERANCE 1e-6
// Where rounding keeps the default out of reach, this share of the largest value will do.
#define RELATIVE_TOLERANCE 1e-6

typedef struct {
  Process process;
  Sweeps sweeps;
  Status status;
  double tolerance;   // 0 for the default
  int32_t filled;     // states
  bool *is_cornered;  // the constraints allow the state no action
  Range costs;        // of the rows that count
  double level;       // which a finished table's values are counted from
} Table;

// `points` has the states' numbers of points, and then the controls'.
INLINE void lay_out_table(Table *t, Scheme *scheme, Arena *arena, const int64_t points[NZ]) {
  Process *process = &t->process;
  for (int i = 0; i < NZ; i++) axis_of(scheme, i)->points = (int32_t)points[i];
  process->states = count_points(scheme), process->actions = scheme->actions;
  memcpy(process->stride, scheme->grid.stride, sizeof process->stride);
  // An interpolation rounds as much as a sum of three terms for each axis.
  process->width = 3 * NX, process->can_end = false;
  process->row = take(arena, (size_t)process->states * (size_t)process->actions, sizeof(Row));
  t->is_cornered = take(arena, (size_t)process->states, sizeof(bool));
  lay_out_sweeps(&t->sweeps, arena, process);
}

INLINE const double *table_values(const Table *t) { return t->sweeps.policy.value; }

INLINE void begin_table(Table *t) {
  t->filled = 0, t->level = 0, t->status = STATUS_RUNNING;
  t->costs = (Range){(double)INFINITY, -(double)INFINITY};
  begin_sweeps(&t->sweeps, METHOD_MIXING);
}

INLINE void load_point(vreal x[NX], const Grid *grid, int32_t s) {
  for (int i = 0; i < NX; i++)
    x[i] = point_on(&grid->axis[i], splat((real)(s / grid->stride[i] % grid->axis[i].points)));
}

// Of a state's actions, only those that break the constraints least count.
INLINE void fill_state(Table *t, const Scheme *scheme, int32_t s, Integrator *work) {
  Row *row = t->process.row + first_row(&t->process, s);
  vreal z[NZ];
  real least = INFINITE;
  int32_t first_counted = 0;
  load_point(z, &scheme->grid, s);
  for (int32_t first = 0; first < scheme->actions; first += LANES) {
    Trial trial;
    load_actions(z + NX, scheme, first);
    try_actions(&trial, scheme, z, work);
    for (int lane = 0; lane < LANES && first + lane < scheme->actions; lane++) {
      const real violation = LANE(trial.violation, lane);
      if (violation < least) least = violation, first_counted = first + lane;
      row[first + lane].cost = (double)(violation == least ? LANE(trial.cost, lane) : INFINITE);
      row[first + lane].next = place_in_lane(&trial.next, &scheme->grid, lane);
    }
  }
  if (!is_finite(least)) first_counted = scheme->actions;
  for (int32_t a = 0; a < first_counted; a++) row[a].cost = (double)INFINITY;
  Range costs = t->costs;
  for (int32_t a = first_counted; a < scheme->actions; a++)
    if (row[a].cost <= DBL_MAX) costs = widened(costs, row[a].cost);
  t->costs = costs, t->is_cornered[s] = least > 0;

  // Where the model is not finite for any action, the state stays as it is.
  if (!is_finite(least)) {
    Places here;
    locate(&here, &scheme->grid, z);
    row[0] = (Row){0, place_in_lane(&here, &scheme->grid, 0)};
  }
}

// A stage from a cornered state costs more than a whole future can that keeps the constraints. An
// infinite cost would spread through the interpolation to every state that comes near one.
INLINE void finish_rows(Table *t, double discount) {
  const double scale = fmax(span_of(t->costs), fmax(t->costs.high, -t->costs.low));
  const double penalty = (scale > 0 ? scale : 1) / (1 - discount);
  for (int32_t s = 0; s < t->process.states; s++)
    for (int32_t a = 0; t->is_cornered[s] && a < t->process.actions; a++)
      t->process.row[first_row(&t->process, s) + a].cost += penalty;
  t->sweeps.policy.discount = discount;
  t->sweeps.tolerance = t->tolerance > 0 ? t->tolerance : TABLE_TOLERANCE * fmin(scale, 1);
}

// A constant in the cost, summed over the whole future, would drown the differences between the
// actions. So count the values from the one nearest to 0. Returns the size of the largest.
INLINE double finish_values(Table *t) {
  double *V = t->sweeps.policy.value;
  const double shift = t->sweeps.shift;
  Range values = {V[0] + shift, V[0] + shift};
  for (int32_t s = 0; s < t->process.states; s++) values = widened(values, V[s] + shift);
  t->level = fmin(fmax(0, values.low), values.high);
  for (int32_t s = 0; s < t->process.states; s++) V[s] += shift - t->level;
  return fmax(values.high, -values.low);
}

OUTLINE Status do_piece(Table *t, const Scheme *scheme, double discount, Integrator *work) {
  const int32_t states = t->process.states;
  if (t->filled < states) {
    for (int32_t rows = 0; rows < ROWS_PER_PIECE && t->filled < states; rows += scheme->actions)
      fill_state(t, scheme, t->filled++, work);
    if (t->filled < states) return STATUS_RUNNING;
    if (t->costs.low > t->costs.high) return STATUS_NOT_FINITE;
    finish_rows(t, discount);
    return STATUS_RUNNING;
  }
  const Status status = sweep(&t->sweeps, &t->process);
  if (status == STATUS_RUNNING) return status;
  const double size = finish_values(t);
  const bool will_do = t->tolerance == 0 && t->sweeps.error_bound <= RELATIVE_TOLERANCE * size;
  return status == STATUS_STALLED && will_do ? STATUS_CONVERGED : status;
}

// Asking a finished table for more changes nothing.
INLINE Status improve_table(Table *t, const Scheme *scheme, double discount, Integrator *work) {
  if (t->status == STATUS_RUNNING) t->status = do_piece(t, scheme, discount, work);
  return t->status;
}

#endif
