// Writes the noise of one MPPI update: `probe SEED UPDATE SAMPLES DRAWS`. For each draw and sample
// come its two random words and its four normals, all as doubles.
#include <stdio.h>
#include <stdlib.h>

#include "mppi/random.h"

int main(int count, char **arguments) {
  if (count != 5) return 1;
  const uint64_t seed = strtoull(arguments[1], NULL, 10), update = strtoull(arguments[2], NULL, 10);
  const Key key = stream_key((Key){{(uint32_t)seed, (uint32_t)(seed >> 32)}}, update);
  const int samples = atoi(arguments[3]), draws = atoi(arguments[4]);

  for (int draw = 0; draw < draws; draw++) {
    for (int first = 0; first < samples; first += GROUP * LANES) {
      vword sample[GROUP], x[GROUP][2];
      vreal normal[GROUP][DRAW_SIZE];
      uint32_t words[GROUP][2][LANES];
      for (int b = 0; b < GROUP; b++) sample[b] = samples_of_block(first / LANES + b);
      draw_words(x, key, sample, draw);
      draw_normals(normal, key, sample, draw);
      memcpy(words, x, sizeof words);
      for (int i = 0; i < GROUP * LANES && first + i < samples; i++) {
        const int b = i / LANES, lane = i % LANES;
        double row[2 + DRAW_SIZE] = {words[b][0][lane], words[b][1][lane]};
        for (int j = 0; j < DRAW_SIZE; j++) row[2 + j] = LANE(normal[b][j], lane);
        fwrite(row, sizeof row, 1, stdout);
      }
    }
  }
  return 0;
}
