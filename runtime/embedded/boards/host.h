// The computer that codegen runs on. It counts no instructions.
#include <stdio.h>

#define STACK_BYTES (1 << 20)

// A callee's frame starts just below the caller's stack.
static __attribute__((noinline)) uint32_t *stack_pointer(void) {
  uint32_t *volatile frame = __builtin_frame_address(0);
  return frame;
}

static inline __attribute__((always_inline)) void start_count(void) {}
static inline __attribute__((always_inline)) uint64_t read_count(void) { return 0; }
static void print(const char *text) { fputs(text, stdout); }
