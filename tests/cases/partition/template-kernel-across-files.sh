# A template kernel and an inline variable instantiated in two files link once and run.
cat >a.cpp <<'EOF'
#include "t.h"
int a() { return scale(1); }
EOF
cat >b.cpp <<'EOF'
#include "t.h"
int b() { return scale(2); }
int c() { return scale(3L); }
EOF
cat >main.cpp <<'EOF'
#include "dev.h"
int a(void);
int b(void);
int c(void);
int main(void) {
  int v0 = a();
  int v1 = b();
  int v2 = c();
  printf("%d %d %d\n", v0, v1, v2);
}
EOF
cat >t.h <<'EOF'
#include "dev.h"
#pragma omp declare target
inline int bias = 3;
#pragma omp end declare target
template <class T> T scale(T v) {
#pragma omp target map(v)
  v = on_device() ? v * 10 + bias : -1;
  return v;
}
EOF
$CXX $OMP -std=c++17 -c *.cpp
$LINK_CXX $OMP main.o a.o b.o -o p
assert_stdout "13 23 33" ./p
