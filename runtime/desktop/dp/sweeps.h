// Value iteration and modified policy iteration, for the fixed point of
//
//   V(s) = min over the rows of s of  Q(row),    Q(row) = cost(row) + discount E[V(next) | row]
//
// A row is an action of a state, and its probabilities sum to 1. Include this after a `Process`,
// which has `states`, `width` (the most terms in a row's sum), `can_end`, and:
//   first_row       the rows of state s run from first_row(s) up to first_row(s + 1)
//   row_cost        infinite for a row that is ruled out; each state has a finite one
//   expected        E[V(next) | row]; index `states` is the end of an episode, where V is 0
//   best_row        the Contest among some of its rows
//   chance_to_stay  that a row leads to state s
//   prefetch_rows   a hint that these rows come soon
//   lay_out_chain   room for a process with one of its rows per state, and copy_row to fill it
#ifndef CODEGEN_DESKTOP_DP_SWEEPS_H
#define CODEGEN_DESKTOP_DP_SWEEPS_H

#include "desktop/dp/evaluation.h"

// Rounds in which the bound may fail to improve before the method changes or stops.
#define PATIENCE 25
// How many states ahead their rows are asked for.
#define LOOK_AHEAD 6

typedef enum {
  METHOD_VALUE_ITERATION,
  METHOD_MIXING,    // modified policy iteration, for a process that mixes well
  METHOD_IN_PLACE,  // the same by Gauss-Seidel, in alternating directions
  METHOD_SAFE,      // with plain sweeps, since that converges from any start
} Method;

// A round is some sweeps over the policy's rows, and then one over all rows. After each, the fixed
// point is within `error_bound` of V + `shift`.
typedef struct {
  Method method;
  double tolerance;
  Evaluation policy;
  int32_t *row;  // the policy's, for each state
  // Most states' best row wins by more than V still moves, so their others need not be read.
  double drift;        // the sum of the spans of V's movements
  double *seen;        // V, when that was last added to
  double *safe_until;  // the drift up to which the state's row stays its best
  int rounds, idle_rounds, switches;
  double mean_change, span, least_span, noise, shift, error_bound;
} Sweeps;

INLINE void lay_out_sweeps(Sweeps *w, Arena *arena, const Process *process) {
  const size_t states = (size_t)process->states;
  lay_out_evaluation(&w->policy, arena, process);
  w->row = take(arena, states, sizeof(int32_t));
  w->seen = take(arena, states, sizeof(double));
  w->safe_until = take(arena, states, sizeof(double));
}

// Start from V = 0.
INLINE void begin_sweeps(Sweeps *w, Method method) {
  Evaluation *e = &w->policy;
  w->method = method;
  w->rounds = w->idle_rounds = 0;
  w->mean_change = w->drift = w->noise = w->shift = 0;
  w->least_span = w->error_bound = (double)INFINITY;
  for (int32_t s = 0; s < e->chain.states; s++)
    e->value[s] = w->seen[s] = w->safe_until[s] = 0, w->row[s] = -1;
}

// A sweep from the last state to the first reads rows backward too, which memory serves best.
INLINE Rows rows_of(const Process *process, int32_t s, int32_t direction) {
  const int32_t first = first_row(process, s), last = first_row(process, s + 1) - 1;
  return direction > 0 ? (Rows){first, last, 1} : (Rows){last, first, -1};
}

INLINE Contest cheapest(const Process *process, Rows rows) {
  Contest c = no_contest(rows);
  FOR_EACH(row, rows) enter(&c, row, row_cost(process, row));
  return c;
}

INLINE void add_drift(Sweeps *w) {
  const double *V = w->policy.value;
  Range moves = no_changes(&w->policy.chain, false);
  for (int32_t s = 0; s < w->policy.chain.states; s++)
    moves = widened(moves, V[s] - w->seen[s]), w->seen[s] = V[s];
  // Rounded up, so that rounding in the margins that it is held against does no harm.
  const double largest = fmax(moves.high, -moves.low);
  w->drift += span_of(moves) + 8 * DBL_EPSILON * (w->drift + largest) + 4 * w->noise;
}

// The most by which rounding, of the probabilities too, moves a Q among values of this size.
INLINE double rounding(const Process *process, double size) {
  return (process->width + 4) * DBL_EPSILON * size;
}

// V <- min Q, with the policy that attains it. A state keeps its row on a tie.
OUTLINE Range improve(Sweeps *w, const Process *given, bool is_in_place) {
  Evaluation *e = &w->policy;
  const Process process = *given, chain = e->chain;
  const double *V = e->value, discount = e->discount;
  double *out = is_in_place ? e->value : e->next;
  const int32_t states = process.states, direction = is_in_place && w->rounds % 2 ? -1 : 1;
  Range changes = no_changes(&process, is_in_place), values = {0, 0};
  double sum = 0;
  add_drift(w);
  w->switches = 0;
  for (int32_t i = 0, s = direction > 0 ? 0 : states - 1; i < states; i++, s += direction) {
    const double own_drift = is_in_place ? span_of(changes) : 0, drift = w->drift + own_drift;
    const int32_t soon = s + LOOK_AHEAD * direction;
    if (w->rounds && i + LOOK_AHEAD < states && w->safe_until[soon] <= drift)
      prefetch_rows(&process, rows_of(&process, soon, direction));

    double Q;
    if (w->safe_until[s] > drift) {
      Q = row_value(&chain, s, V, discount);
    } else {
      const Rows rows = rows_of(&process, s, direction);
      const Contest c =
          w->rounds ? best_row(&process, rows, V, discount) : cheapest(&process, rows);
      const bool is_tie =
          c.second == c.least && w->rounds && row_value(&chain, s, V, discount) <= c.least;
      if (c.row != w->row[s] && !is_tie) {
        w->row[s] = c.row, w->switches++;
        if (w->rounds) copy_row(&e->chain, s, &process, c.row);
        if (is_in_place) find_gain(e, s);
      }
      Q = c.least;
      w->safe_until[s] = w->drift - own_drift + (c.second - c.least);
    }
    changes = widened(changes, Q - V[s]), sum += Q - V[s];
    values = widened(widened(values, Q), V[s]);
    out[s] = Q;
  }
  if (!w->rounds) adopt_all(e, &process, w->row);
  if (!is_in_place) swap_values(e);
  w->mean_change = sum / states;
  w->noise = rounding(&process, fmax(values.high, -values.low));
  return changes;
}

// A policy is worth evaluating about as closely as it is settled.
INLINE void evaluate(Sweeps *w, double reach) {
  Evaluation *e = &w->policy;
  const double unsettled = (double)w->switches / e->chain.states;
  const double wanted = fmax(w->tolerance / fmax(reach, 1), w->noise);
  const double enough = fmax(wanted / 2, w->span * fmin(unsettled / 8, 0.03));
  const int most = w->rounds < 8 ? 2 * w->rounds : 64;
  const bool is_bold = w->method == METHOD_MIXING || w->method == METHOD_IN_PLACE;
  if (is_bold && w->idle_rounds >= PATIENCE) w->method = METHOD_SAFE, w->idle_rounds = 0;
  if (w->method == METHOD_SAFE) evaluate_plainly(e, enough, most, (double)INFINITY);
  if (w->method == METHOD_MIXING) {
    // A sweep in place leaves a smaller share of its changes still to come.
    const double common = e->discount * w->mean_change;
    const bool is_mixing = e->chain.can_end ? evaluate_plainly(e, enough, most, SLOW_MIXING)
                                            : evaluate_relatively(e, common, 3 * enough, most);
    if (!is_mixing) w->method = METHOD_IN_PLACE;
    for (int32_t s = 0; !is_mixing && s < e->chain.states; s++) find_gain(e, s);
  }
  if (w->method == METHOD_IN_PLACE) evaluate_in_place(e, enough, most);
}

// One round. It has stalled when rounding keeps `error_bound` above the tolerance. At a discount
// of 1 that is no bound, but only the size of the last changes.
OUTLINE Status sweep(Sweeps *w, const Process *process) {
  const double discount = w->policy.discount;
  const double reach = discount < 1 ? discount / (1 - discount) : 0;
  if (w->rounds) evaluate(w, reach);
  const Range changes = improve(w, process, w->method == METHOD_IN_PLACE);
  w->rounds++;
  w->span = span_of(changes);
  w->idle_rounds = w->span < w->least_span ? 0 : w->idle_rounds + 1;
  w->least_span = fmin(w->span, w->least_span);

  // The fixed point lies between V + reach low and V + reach high (MacQueen): take the middle.
  w->shift = reach * (changes.low + changes.high) / 2;
  const double remaining = reach * fmax(changes.high, -changes.low);
  const double floor = (1 + reach) * (w->noise + rounding(process, remaining));
  w->error_bound = (discount < 1 ? reach / 2 : 1) * w->span + floor;
  if (!(w->error_bound <= DBL_MAX)) return STATUS_NOT_FINITE;
  if (w->error_bound <= w->tolerance) return STATUS_CONVERGED;
  const bool is_idle = w->idle_rounds >= PATIENCE && w->span <= 2 * floor;
  const bool is_mostly_rounding = floor > w->tolerance && w->error_bound < 1.25 * floor;
  return w->span <= w->noise || is_mostly_rounding || is_idle ? STATUS_STALLED : STATUS_RUNNING;
}

#endif
