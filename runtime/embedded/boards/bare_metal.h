// What the emulated boards share. QEMU loads the data in place, and its memory starts as zeros.
#define STACK_BYTES (1 << 18)

enum { SYS_WRITE0 = 0x04, SYS_EXIT = 0x18, APPLICATION_EXIT = 0x20026, RUN_TIME_ERROR = 0x20023 };

int main(void);
static void semihost(uintptr_t operation, uintptr_t argument);

static void print(const char *text) { semihost(SYS_WRITE0, (uintptr_t)text); }

static __attribute__((used)) void run(void) {
  main();
  semihost(SYS_EXIT, APPLICATION_EXIT);
}

static __attribute__((used, aligned(4))) void on_fault(void) {
  print("error: the processor took a fault\n");
  semihost(SYS_EXIT, RUN_TIME_ERROR);
}
