# The diagnostic for an undefined device symbol names the input object, not a deleted temporary file.
cat >caller.c <<'EOF'
#include "dev.h"
#pragma omp declare target
int missing(void);
#pragma omp end declare target
int a(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? missing() : -1;
  return r;
}
EOF
cat >hostonly.txt <<'EOF'
int missing(void) { return 0; }
EOF
cat >main.c <<'EOF'
#include "dev.h"
int a(void);
int main(void) {
  int v0 = a();
  printf("%d\n", v0);
}
EOF
$CC $OMP -c *.c
$CC -c -x c hostonly.txt -o hostonly.o
assert_fails_with caller.o $LINK_CC $OMP main.o caller.o hostonly.o -o p
