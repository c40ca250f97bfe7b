// Integrates x^n * sin(x) over [0, 1] on the device, with a kernel for each n.
// The program has a second family of kernels that it never launches, as most libraries do.

#include <cmath>
#include <cstdio>
#include <utility>

constexpr int steps = 100000;
constexpr int powers = 64;

template <int N, bool UsesCosine> double integrate() {
  double sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int step = 0; step < steps; step++) {
    double x = (step + 0.5) / steps, term = UsesCosine ? std::cos(x) : std::sin(x);
    for (int power = 0; power < N; power++)
      term *= x;
    sum += term / steps;
  }
  return sum;
}

template <bool UsesCosine, int... N> double total(std::integer_sequence<int, N...>) {
  return (integrate<N, UsesCosine>() + ...);
}

double cosine_total() { return total<true>(std::make_integer_sequence<int, powers>()); }

int main() {
  double sum = total<false>(std::make_integer_sequence<int, powers>());
  std::printf("the %d integrals add up to %.6f\n", powers, sum);
}
