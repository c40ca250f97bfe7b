# A function-local static that 90 kernels in two files reference has one instance, regardless of partitioning.
cat >a.cpp <<'EOF'
#include "state.h"
int other() { return bump<60>(); }
EOF
cat >main.cpp <<'EOF'
#include "state.h"
int other();
int main() { bump<90>(); printf("%d\n", other()); }
EOF
cat >state.h <<'EOF'
#include "dev.h"
#pragma omp declare target
inline int &tally() { static int n; return n; }
#pragma omp end declare target
template <int N> int bump() {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? ++tally() : -1000;
  if constexpr (N > 1) return bump<N - 1>();
  return r;
}
EOF
$CXX $OMP -std=c++17 -O2 -foffload-lto -c a.cpp main.cpp
$LINK_CXX $OMP -O2 -foffload-lto main.o a.o -o p
assert_stdout 150 ./p
