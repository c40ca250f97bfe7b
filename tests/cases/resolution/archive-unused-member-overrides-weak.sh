# Host and device both use a weak definition when the strong definition is in a member that the host link does not
# extract.
cat >main.c <<'EOF'
#include "dev.h"
#pragma omp declare target
__attribute__((weak)) int block(void) { return 5; }
#pragma omp end declare target
static int own(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? block() : -1;
  return r;
}
int block(void);
int main(void) {
  int v0 = own();
  int v1 = block();
  printf("%d %d\n", v0, v1);
}
EOF
cat >tuned.c <<'EOF'
#pragma omp declare target
int block(void) { return 99; }
#pragma omp end declare target
#include "dev.h"
int tuned(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? block() : -1;
  return r;
}
EOF
$CC $OMP -c *.c
$AR rc libk.a tuned.o
$LINK_CC $OMP main.o libk.a -o p
assert_stdout "5 5" ./p
