# An archive member that only device code references is extracted for the device link.
cat >helper.c <<'EOF'
int helper(void) { return 7; }
#pragma omp declare target to(helper) device_type(nohost)
EOF
cat >main.c <<'EOF'
#include "dev.h"
int helper(void);
static int value(void) { return 0; }
#pragma omp begin declare variant match(device = {kind(nohost)})
static int value(void) { return helper(); }
#pragma omp end declare variant
static int own(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? value() : -1;
  return r;
}
int main(void) {
  int v0 = own();
  printf("%d\n", v0);
}
EOF
$CC $OMP -c *.c
$AR rc libk.a helper.o
$LINK_CC $OMP main.o libk.a -o p
assert_stdout 7 ./p
