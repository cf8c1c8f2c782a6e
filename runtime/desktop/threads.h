// A parallel loop. Its helper threads live for one call, so there is no pool to lose in a fork.
//
// The caller works too, and waits for the items that are under way, never for a thread. On busy
// cores a helper may start after the loop has ended; it then finds nothing to do, and leaves.
#ifndef CODEGEN_DESKTOP_THREADS_H
#define CODEGEN_DESKTOP_THREADS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

// As much as a main thread has. Some systems give other threads far less than a large model needs.
#define HELPER_STACK_BYTES (8 << 20)
// Some tens of microseconds, which is what it costs to sleep and be woken.
#define LOOKS_BEFORE_SLEEP 50000

// No two tasks run at once with the same `worker`, so it may index scratch memory.
typedef void (*Task)(void *context, int worker, int64_t item);

// On the heap, since a late helper outlives the call. Its last owner frees it.
typedef struct {
  Task task;
  void *context;
  int64_t count;
  _Atomic int64_t next, unfinished;
  _Atomic int workers, owners;
  pthread_mutex_t mutex;
  pthread_cond_t finished;
} Loop;

static inline void take_items(Loop *loop, int worker) {
  int64_t done = 0;
  for (int64_t item; (item = loop->next++) < loop->count; done++)
    loop->task(loop->context, worker, item);
  if (done == 0 || atomic_fetch_sub(&loop->unfinished, done) > done) return;
  pthread_mutex_lock(&loop->mutex);
  pthread_cond_signal(&loop->finished);
  pthread_mutex_unlock(&loop->mutex);
}

static inline void leave_loop(Loop *loop) {
  if (atomic_fetch_sub(&loop->owners, 1) > 1) return;
  pthread_cond_destroy(&loop->finished);
  pthread_mutex_destroy(&loop->mutex);
  free(loop);
}

static inline void *help_loop(void *shared) {
  Loop *loop = shared;
  take_items(loop, loop->workers++);
  leave_loop(loop);
  return NULL;
}

// Where the system refuses a thread, the others do its share.
static inline void start_helpers(Loop *loop, int count) {
  pthread_attr_t attributes;
  if (pthread_attr_init(&attributes) != 0) return;
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_attr_setstacksize(&attributes, HELPER_STACK_BYTES);
  for (int i = 0; i < count && loop->next < loop->count; i++) {
    pthread_t helper;
    loop->owners++;
    if (pthread_create(&helper, &attributes, help_loop, loop) != 0) loop->owners--;
  }
  pthread_attr_destroy(&attributes);
}

// Call task(context, worker, item) once for each item below `count`, with worker < threads. Items
// go out in order to whichever worker is free; worker 0 is the caller. Returns when all are done.
static inline void parallel_for(int threads, int64_t count, Task task, void *context) {
  if (threads > count) threads = (int)count;
  Loop *loop = threads > 1 ? malloc(sizeof(Loop)) : NULL;
  if (!loop) {
    for (int64_t item = 0; item < count; item++) task(context, 0, item);
    return;
  }
  *loop = (Loop){task, context, count, .unfinished = count, .workers = 1, .owners = 1};
  pthread_mutex_init(&loop->mutex, NULL);
  pthread_cond_init(&loop->finished, NULL);
  start_helpers(loop, threads - 1);
  take_items(loop, 0);

  for (int look = 0; look < LOOKS_BEFORE_SLEEP && loop->unfinished > 0; look++) continue;
  pthread_mutex_lock(&loop->mutex);
  while (loop->unfinished > 0) pthread_cond_wait(&loop->finished, &loop->mutex);
  pthread_mutex_unlock(&loop->mutex);
  leave_loop(loop);
}

#endif
