// Runs a library's functions for a Python that cannot load it. library.py is the other end.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

typedef struct {
  char name[32];
  uint64_t words[6];
  double reals[4];
} Request;

// Words and doubles go in separate registers, so this type calls any function of the interface.
typedef uint64_t Function(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, double,
                          double, double, double);

int main(int count, char **arguments) {
  void *library = dlopen(arguments[count - 1], RTLD_NOW);
  for (Request r; library && fread(&r, sizeof r, 1, stdin); fflush(stdout)) {
    const uint64_t *w = r.words;
    if (r.name[0] == '>') fread((void *)w[0], 1, w[1], stdin);
    else if (r.name[0] == '<') fwrite((void *)w[0], 1, w[1], stdout);
    else {
      Function *function = (Function *)dlsym(library, r.name);
      const uint64_t result = function(w[0], w[1], w[2], w[3], w[4], w[5], r.reals[0], r.reals[1],
                                       r.reals[2], r.reals[3]);
      fwrite(&result, sizeof result, 1, stdout);
    }
  }
  return !library;
}
