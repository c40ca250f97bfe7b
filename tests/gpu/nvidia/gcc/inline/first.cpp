#include "inline.h"
void first(const int **p, void **f) {
  const int *q; void *g;
#pragma omp target map(from : q, g)
  { q = primes + 3; g = (void *)twice; tally() += 5; }
  *p = q, *f = g;
}
