# A type with a nesting depth of 1000 or more links reliably.
cat >a.cpp <<'EOF'
#include "dev.h"
template <int N> struct List { int head; List<N - 1> tail; };
template <> struct List<0> { int head; };
#pragma omp declare target
List<DEPTH> list;
#pragma omp end declare target
int main() {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? ++list.tail.head : -1;
  printf("%d\n", r);
}
EOF
for options in -DDEPTH=999 "-DDEPTH=2500 -ftemplate-depth=3000"; do
  $CXX $OMP_LTO -w $options -c a.cpp
  for _ in $(seq 8); do
    clear_cache
    $LINK_CXX $OMP_LTO a.o -o p
    assert_stdout 1 ./p
  done
done
