// Parallel loops. A team of helper threads lives for one call from Python, so there is no pool to
// lose in a fork.
//
// The caller works too, and waits for the items that are under way, never for a thread. On busy
// cores a helper may start after the last loop has ended; it then finds nothing to do, and leaves.
#ifndef CODEGEN_DESKTOP_THREADS_H
#define CODEGEN_DESKTOP_THREADS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

// As much as a main thread has. Some systems give other threads far less than a large model needs.
#define HELPER_STACK_BYTES (8 << 20)
// Some tens of microseconds, which is what it costs to sleep and be woken.
#define LOOKS_BEFORE_SLEEP 200000
#define DISMISSED INT64_MAX

// No two tasks run at once with the same `worker`, so it may index scratch memory.
typedef void (*Task)(void *context, int worker, int64_t item);

// On the heap, since a late helper outlives the call. Its last owner frees it.
typedef struct {
  // The loop under way. It cannot end while a worker holds one of its items.
  Task task;
  void *context;
  int64_t first;
  // Items are counted through all loops, so a late helper cannot mistake one loop for another.
  _Atomic int64_t posted, taken, finished;
  _Atomic int64_t loops;  // so far, or DISMISSED
  _Atomic int workers, owners;
  pthread_mutex_t mutex;
  pthread_cond_t changed;
} Team;

static inline void wait_until(Team *team, _Atomic int64_t *count, int64_t least) {
  for (int look = 0; look < LOOKS_BEFORE_SLEEP; look++)
    if (*count >= least) return;
  pthread_mutex_lock(&team->mutex);
  while (*count < least) pthread_cond_wait(&team->changed, &team->mutex);
  pthread_mutex_unlock(&team->mutex);
}

static inline void wake_sleepers(Team *team) {
  pthread_mutex_lock(&team->mutex);
  pthread_mutex_unlock(&team->mutex);
  pthread_cond_broadcast(&team->changed);
}

static inline void take_items(Team *team, int worker) {
  int64_t done = 0;
  for (int64_t item = team->taken; item < team->posted; item = team->taken) {
    if (!atomic_compare_exchange_weak(&team->taken, &item, item + 1)) continue;
    team->task(team->context, worker, item - team->first);
    done++;
  }
  if (done > 0 && atomic_fetch_add(&team->finished, done) + done == team->posted)
    wake_sleepers(team);
}

static inline void leave_team(Team *team) {
  if (--team->owners > 0) return;
  pthread_cond_destroy(&team->changed);
  pthread_mutex_destroy(&team->mutex);
  free(team);
}

static inline void *help_team(void *shared) {
  Team *team = shared;
  const int worker = team->workers++;
  for (int64_t seen; (seen = team->loops) != DISMISSED;) {
    take_items(team, worker);
    wait_until(team, &team->loops, seen + 1);
  }
  leave_team(team);
  return NULL;
}

// Null is a team of the caller alone. Where the system refuses a thread, the others do its share.
static inline Team *start_team(int threads) {
  pthread_attr_t attributes;
  Team *team = threads > 1 ? malloc(sizeof(Team)) : NULL;
  if (!team) return NULL;
  *team = (Team){.workers = 1, .owners = 1};
  pthread_mutex_init(&team->mutex, NULL);
  pthread_cond_init(&team->changed, NULL);
  if (pthread_attr_init(&attributes) != 0) return team;
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_attr_setstacksize(&attributes, HELPER_STACK_BYTES);
  for (int i = 1; i < threads; i++) {
    pthread_t helper;
    team->owners++;
    if (pthread_create(&helper, &attributes, help_team, team) != 0) team->owners--;
  }
  pthread_attr_destroy(&attributes);
  return team;
}

static inline void dismiss_team(Team *team) {
  if (!team) return;
  team->loops = DISMISSED;
  wake_sleepers(team);
  leave_team(team);
}

// Call task(context, worker, item) once for each item below `count`, with worker < threads. Items
// go out in order to whichever worker is free; worker 0 is the caller. Returns when all are done.
static inline void team_for(Team *team, int64_t count, Task task, void *context) {
  if (!team) {
    for (int64_t item = 0; item < count; item++) task(context, 0, item);
    return;
  }
  team->task = task, team->context = context, team->first = team->posted;
  team->posted += count;
  team->loops++;
  wake_sleepers(team);
  take_items(team, 0);
  wait_until(team, &team->finished, team->posted);
}

// One loop, with a team of its own.
static inline void parallel_for(int threads, int64_t count, Task task, void *context) {
  Team *team = start_team(threads < count ? threads : (int)count);
  team_for(team, count, task, context);
  dismiss_team(team);
}

#endif
