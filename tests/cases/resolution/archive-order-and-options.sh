# Kernels in archives run when the archives are specified by path, -l or -l:, with --whole-archive, in a cyclic group,
# or before the referencing object (lld).
cat >a.c <<'EOF'
#include "dev.h"
static int ka(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? 11 : -1;
  return r;
}
int b(void);
int a(void) { return ka() + b(); }
EOF
cat >b.c <<'EOF'
#include "dev.h"
static int kb(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? 22 : -1;
  return r;
}
int tail(void);
int b(void) { return kb() + tail(); }
EOF
print_main_source a >main.c
print_kernel_source tail 33 >tail.c
$CC $OMP -c *.c
$AR rc liba.a a.o tail.o
$AR rc libb.a b.o
$LINK_CC $OMP main.o -L. -Wl,--start-group -la -l:libb.a -Wl,--end-group -o p1
assert_stdout "1 66" ./p1
$LINK_CC $OMP main.o -Wl,--whole-archive liba.a libb.a -Wl,--no-whole-archive -o p2
assert_stdout "1 66" ./p2
$LINK_CC $OMP -fuse-ld=lld libb.a liba.a main.o -o p3
assert_stdout "1 66" ./p3
