# An inline function has the same address in a bitcode object and in a native object.
cat >h.h <<'EOF'
#include "dev.h"
#pragma omp declare target
inline int plain(int n) { return n; }
int (*usual())(int);
#pragma omp end declare target
EOF
printf '#include "h.h"\nint (*usual())(int) { return plain; }\n' >a.cpp
cat >main.cpp <<'EOF'
#include "h.h"
int main() {
  int r = -1;
#pragma omp target map(from : r)
  r = on_device() ? usual() == plain : -1;
  printf("%d\n", r);
}
EOF
$CXX $OMP -O2 -c a.cpp
$CXX $OMP_LTO -c main.cpp
$LINK_CXX $OMP_LTO main.o a.o -o p
assert_stdout 1 ./p
$LINK_CXX $OMP_LTO a.o main.o -o p
assert_stdout 1 ./p
