// QEMU's RISC-V board `virt`, whose instruction counter is exact with -icount shift=0.
#include "bare_metal.h"

// The emulator knows the call by these three instructions, uncompressed and in one page.
static void semihost(uintptr_t operation, uintptr_t argument) {
  register uintptr_t a0 __asm__("a0") = operation, a1 __asm__("a1") = argument;
  __asm__ volatile(".balign 16\n .option push\n .option norvc\n"
                   "slli zero, zero, 0x1f\n ebreak\n srai zero, zero, 7\n .option pop"
                   : "+r"(a0) : "r"(a1) : "memory");
}

static inline __attribute__((always_inline)) uint32_t *stack_pointer(void) {
  uint32_t *pointer;
  __asm__ volatile("mv %0, sp" : "=r"(pointer));
  return pointer;
}

static inline __attribute__((always_inline)) uint64_t instructions_retired(void) {
  uint32_t high, low, high_again;
  __asm__ volatile("rdinstreth %0\n rdinstret %1\n rdinstreth %2"
                   : "=r"(high), "=r"(low), "=r"(high_again) : : "memory");
  return (uint64_t)(low >> 31 ? high : high_again) << 32 | low;
}

static uint64_t started;

static inline __attribute__((always_inline)) void start_count(void) {
  started = instructions_retired();
}

static inline __attribute__((always_inline)) uint64_t read_count(void) {
  return instructions_retired() - started;
}

// Bit 13 of mstatus turns the floating-point unit on. The C library keeps errno at tp.
__asm__(".pushsection .start, \"ax\"\n .globl start\n"
        "start: la sp, stack_top\n la tp, thread_data\n"
        "la t0, on_fault\n csrw mtvec, t0\n li t0, 1 << 13\n csrs mstatus, t0\n"
        "j run\n .popsection");
