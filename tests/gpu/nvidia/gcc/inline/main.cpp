// An inline constant, function and static local have one address in all objects.
#include <cstdio>
#include <omp.h>
#include "inline.h"
void first(const int **, void **);
int main() {
  const int *p; void *f; first(&p, &f);
  unsigned long a = (unsigned long)p, b = (unsigned long)f; long r[4];
#pragma omp target map(from : r)
  { r[0] = (const int *)a - primes; r[1] = b == (unsigned long)twice; r[2] = ++tally(); r[3] = omp_is_initial_device(); }
  printf("%ld %ld %ld %ld\n", r[0], r[1], r[2], r[3]);
}
