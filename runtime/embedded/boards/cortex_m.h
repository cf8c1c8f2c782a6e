// Arm's MPS2 boards, as QEMU emulates them with -icount shift=7: an instruction takes 128 ns.
#include "bare_metal.h"

#define WORD_AT(address) (*(volatile uint32_t *)(address))
#define CPACR WORD_AT(0xE000ED88)
#define TIMER_CONTROL WORD_AT(0x40000000)
#define TIMER_VALUE WORD_AT(0x40000004)  // counts down at 25 MHz
#define TIMER_RELOAD WORD_AT(0x40000008)
#define CENTISECONDS WORD_AT(0x40028014)

static void semihost(uintptr_t operation, uintptr_t argument) {
  register uintptr_t r0 __asm__("r0") = operation, r1 __asm__("r1") = argument;
  __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}

static inline __attribute__((always_inline)) uint32_t *stack_pointer(void) {
  uint32_t *pointer;
  __asm__ volatile("mov %0, sp" : "=r"(pointer));
  return pointer;
}

static uint32_t started;

static inline __attribute__((always_inline)) void start_count(void) {
  started = CENTISECONDS;
  TIMER_VALUE = UINT32_MAX;
}

// The slow clock tells how often the timer has wrapped. There are 16 ticks to 5 instructions.
static inline __attribute__((always_inline)) uint64_t read_count(void) {
  const uint32_t ticks = UINT32_MAX - TIMER_VALUE;
  const uint64_t roughly = (uint64_t)(CENTISECONDS - started) * 250000;
  const uint64_t wraps = (roughly + 0x80000000u - ticks) >> 32;
  return (((wraps << 32) + ticks) * 5 + 8) >> 4;
}

void start(void) {
  CPACR |= 0xFu << 20;  // turns the floating-point unit on
  __asm__ volatile("dsb\n isb" ::: "memory");
  TIMER_RELOAD = UINT32_MAX, TIMER_CONTROL = 1;
  run();
}

extern char stack_top[];
static const struct {
  void *stack;
  void (*handlers[6])(void);
} vectors __attribute__((used, section(".start"))) = {
    stack_top, {start, on_fault, on_fault, on_fault, on_fault, on_fault}};
