# Device globals are constructed, and host constructors and destructors can launch kernels.
cat >main.cpp <<'EOF'
#include "dev.h"
#pragma omp declare target
struct Cell { int v; Cell() : v(42) {} };
Cell cell;
#pragma omp end declare target
int peek(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? cell.v : -1;
  return r;
}
struct User {
  User() { printf("%d ", peek()); }
  ~User() { printf("%d\n", peek()); }
} user;
int main() { printf("%d ", peek()); }
EOF
$CXX $OMP -c *.cpp
$LINK_CXX $OMP main.o -o p
assert_stdout "42 42 42" ./p
