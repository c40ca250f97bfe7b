# A kernel can use a `declare target link` variable and an `indirect` function that another file defines.
cat >lib.c <<'EOF'
#include "dev.h"
int table = 4;
#pragma omp declare target link(table)
int two(void) { return on_device() ? 2 : -2; }
#pragma omp declare target to(two) indirect
EOF
cat >main.c <<'EOF'
#include "dev.h"
extern int table;
#pragma omp declare target link(table)
int two(void);
#pragma omp declare target to(two) indirect
int main(void) {
  int x = 0, y = 0;
  int (*fp)(void) = two;
  table = 40;
#pragma omp target map(from : x, y) map(to : table)
  { x = on_device() ? table : -1; y = fp(); }
  printf("%d %d\n", x, y);
}
EOF
$CC $OMP -c *.c
$LINK_CC $OMP main.o lib.o -o p
assert_stdout "40 2" ./p
