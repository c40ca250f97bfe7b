# Two -r outputs, each with its own image and entries, both run in an executable linked without the linker wrapper.
cat >a.c <<'EOF'
#include "dev.h"
#pragma omp declare target
int va = 11;
#pragma omp end declare target
int a(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? va : -1;
  return r;
}
EOF
cat >b.c <<'EOF'
#include "dev.h"
#pragma omp declare target
int vb = 22;
#pragma omp end declare target
int b(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? vb : -1;
  return r;
}
EOF
cat >main.c <<'EOF'
int printf(const char *, ...), a(void), b(void);
int main(void) { int x = a(); printf("%d %d\n", x, b()); }
EOF
$CC $OMP -c a.c b.c
$CC -c main.c
$LINK_CC $OMP -r a.o -o ra.o
$LINK_CC $OMP -r b.o -o rb.o
$LINK_CC -fopenmp main.o ra.o rb.o -lomptarget -o p
assert_stdout "11 22" ./p
