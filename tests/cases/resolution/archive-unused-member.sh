# An unreferenced archive member is excluded from the device link, so its undefined device symbol is not an error.
print_kernel_source a 11 >a.c
print_main_source a >main.c
cat >spare.c <<'EOF'
#include "dev.h"
#pragma omp declare target
int optional_dep(void);
#pragma omp end declare target
int spare(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? optional_dep() : -1;
  return r;
}
EOF
$CC $OMP -c *.c
$AR rc libk.a a.o spare.o
$LINK_CC $OMP main.o libk.a -o p
assert_stdout "1 11" ./p
