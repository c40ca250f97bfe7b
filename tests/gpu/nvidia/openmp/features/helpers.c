/* Definitions that main.c references across files. */
#pragma omp declare target
int weights[4];
int weigh(int index) { return weights[index % 4]; }
float relax(float value) { return value * 0.5f + 1; }
#pragma omp end declare target

int double_weights(void) {
  int first = 0;
#pragma omp target map(from : first)
  {
    for (int i = 0; i < 4; i++) weights[i] *= 2;
    first = weights[0];
  }
  return first;
}
