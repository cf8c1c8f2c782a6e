// A process on a grid. Each row leads to a place in a cell, and so to the cell's corners, with the
// weights of the interpolation as probabilities. sweeps.h states the interface.
#ifndef CODEGEN_DESKTOP_DP_GRID_PROCESS_H
#define CODEGEN_DESKTOP_DP_GRID_PROCESS_H

#include "desktop/dp/contest.h"
#include "desktop/memory.h"
#include "dp/grid.h"

typedef struct {
  double cost;
  Place next;
} Row;

typedef struct {
  int32_t states, width;
  bool can_end;
  int32_t actions, stride[NX];
  Row *row;
} Process;

INLINE int32_t first_row(const Process *p, int32_t s) { return s * p->actions; }
INLINE double row_cost(const Process *p, ptrdiff_t row) { return p->row[row].cost; }

INLINE double expected(const Process *p, ptrdiff_t row, const double *V) {
  return interpolate(V, p->stride, &p->row[row].next);
}

INLINE Contest best_row(const Process *p, Rows rows, const double *V, double discount) {
  Contest c = no_contest(rows);
  FOR_EACH(row, rows) enter(&c, row, p->row[row].cost + discount * expected(p, row, V));
  return c;
}

INLINE double chance_to_stay(const Process *p, int32_t row, int32_t s) {
  const Place *next = &p->row[row].next;
  int32_t offset = s - next->corner;
  double chance = 1;
  for (int i = 0; i < NX; i++) {
    const bool is_far = offset >= p->stride[i];
    chance *= is_far ? (double)next->fraction[i] : 1 - (double)next->fraction[i];
    offset -= is_far * p->stride[i];
  }
  return offset == 0 ? chance : 0;
}

INLINE void prefetch_rows(const Process *p, Rows rows) {
  // Past this many bytes, the processor has noticed the pattern by itself.
  const ptrdiff_t step = rows.step, most = 4096;
  const ptrdiff_t bytes = (step * (rows.to - rows.from) + 1) * (ptrdiff_t)sizeof(Row);
  for (ptrdiff_t k = 0; k < bytes && k < most; k += 64)
    __builtin_prefetch((const char *)(p->row + rows.from) + step * k);
}

INLINE void lay_out_chain(Process *chain, Arena *arena, const Process *p) {
  *chain = *p;
  chain->actions = 1;
  chain->row = take(arena, (size_t)p->states, sizeof(Row));
}

INLINE void copy_row(Process *chain, int32_t s, const Process *p, int32_t row) {
  chain->row[s] = p->row[row];
}

#endif
