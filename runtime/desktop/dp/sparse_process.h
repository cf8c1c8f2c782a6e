// A process whose rows are those of a sparse matrix. sweeps.h states the interface.
#ifndef CODEGEN_DESKTOP_DP_SPARSE_PROCESS_H
#define CODEGEN_DESKTOP_DP_SPARSE_PROCESS_H

#include "desktop/memory.h"

// codegen/mdp/compiled.py mirrors this.
typedef struct {
  int32_t states, width;
  bool can_end;
  int32_t *first;        // per state, and one more
  int32_t *room;         // likewise: the running sum of the lengths of the states' longest rows
  int32_t *start, *end;  // per row: where its entries lie
  double *cost;          // per row
  int32_t *successor;    // per entry
  double *probability;   // per entry
} Process;

INLINE int32_t first_row(const Process *p, int32_t s) { return p->first[s]; }
INLINE double row_cost(const Process *p, int32_t row) { return p->cost[row]; }

INLINE double expected(const Process *p, int32_t row, const double *V) {
  const int32_t *to = p->successor;
  const double *weight = p->probability;
  const ptrdiff_t end = p->end[row];
  ptrdiff_t k = p->start[row];
  double sum = 0;
  for (; k + 4 <= end; k += 4)
    sum += (weight[k] * V[to[k]] + weight[k + 1] * V[to[k + 1]]) +
           (weight[k + 2] * V[to[k + 2]] + weight[k + 3] * V[to[k + 3]]);
  for (; k < end; k++) sum += weight[k] * V[to[k]];
  return sum;
}

INLINE double chance_to_stay(const Process *p, int32_t row, int32_t s) {
  double chance = 0;
  for (int32_t k = p->start[row]; k < p->end[row]; k++)
    chance += p->successor[k] == s ? p->probability[k] : 0;
  return chance;
}

INLINE void prefetch_rows(const Process *p, int32_t first, int32_t end) {
  // Past this many entries, the processor has noticed the pattern by itself.
  const ptrdiff_t from = p->start[first], to = p->end[end - 1], most = 256;
  for (ptrdiff_t k = from; k < to + 15 && k < from + most; k += 16) {
    __builtin_prefetch(p->successor + k);
    __builtin_prefetch(p->probability + k);
    __builtin_prefetch(p->probability + k + 8);
  }
  for (ptrdiff_t row = first; row < end && row < first + most; row += 8)
    __builtin_prefetch(p->cost + row);
}

INLINE void lay_out_chain(Process *chain, Arena *arena, const Process *p) {
  *chain = (Process){.states = p->states, .width = p->width, .can_end = p->can_end};
  chain->start = p->room;
  chain->end = take(arena, (size_t)p->states, sizeof(int32_t));
  chain->cost = take(arena, (size_t)p->states, sizeof(double));
  chain->successor = take(arena, (size_t)p->room[p->states], sizeof(int32_t));
  chain->probability = take(arena, (size_t)p->room[p->states], sizeof(double));
}

INLINE void copy_row(Process *chain, int32_t s, const Process *p, int32_t row) {
  int32_t to = chain->start[s];
  for (int32_t k = p->start[row]; k < p->end[row]; k++, to++)
    chain->successor[to] = p->successor[k], chain->probability[to] = p->probability[k];
  chain->end[s] = to, chain->cost[s] = p->cost[row];
}

#endif
