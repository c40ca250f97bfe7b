#include <omp.h>

#include "../../suite.h"

#pragma omp declare target
extern int weights[4];
int weigh(int index);
float relax(float value);
#pragma omp end declare target
int double_weights(void);

enum { SIZE = 1 << 16 };
static float values[SIZE];

static void iterate(float *values) {
#pragma omp target teams distribute parallel for map(values[:SIZE])
  for (int i = 0; i < SIZE; i++)
    for (int step = 0; step < 200; step++) values[i] = relax(values[i]);
}

int main(int count, char **arguments) {
  int is_on_host = 1, sum = 0;
#pragma omp target map(from : is_on_host)
  is_on_host = omp_is_initial_device();
  EXPECT(is_on_host, 0);
  /* With an argument, only start-up is measured. */
  if (count > 1) return failures;

  for (int i = 0; i < 4; i++) weights[i] = i + 1;
#pragma omp target update to(weights)
  EXPECT(double_weights(), 2);
  EXPECT(weights[3], 4);
#pragma omp target update from(weights)
  EXPECT(weights[3], 8);

#pragma omp target teams distribute parallel for reduction(+ : sum) map(sum)
  for (int i = 0; i < 64; i++) sum += weigh(i);
  EXPECT(sum, 320);

#pragma omp target
  printf("device says %d\n", weigh(1) + 1);

#pragma omp target data map(values)
  TIME(iterate(values));
  EXPECT(values[SIZE - 1], 2);
  return failures;
}
