# Objects with conflicting `requires unified_shared_memory` clauses are rejected, and the diagnostic names one of them.
cat >main.c <<'EOF'
#include "dev.h"
int main(void) {
  int x = 1;
#pragma omp target map(to : x)
  x = 2;
  printf("%d\n", x);
}
EOF
cat >usm.c <<'EOF'
#pragma omp requires unified_shared_memory
#include "dev.h"
int a(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? 11 : -1;
  return r;
}
EOF
$CC $OMP -c *.c
if $LINK_CC $OMP main.o usm.o -o p 2>err; then
  echo "FAIL: linked; map(to:) should leave 1 and the program prints $(./p 2>&1)"
  exit 1
fi
cat err
grep -qE 'usm\.o|main\.o' err
