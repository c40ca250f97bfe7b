# A device call into a shared library either runs the device function, or is rejected with a diagnostic that names the
# caller. It never runs the host function.
cat >lib.c <<'EOF'
#include "dev.h"
#pragma omp declare target
int from_lib(void) { return on_device() ? 7 : -7; }
#pragma omp end declare target
EOF
cat >main.c <<'EOF'
#include "dev.h"
#pragma omp declare target
int from_lib(void);
#pragma omp end declare target
static int own(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? from_lib() : -1;
  return r;
}
int main(void) {
  int v0 = own();
  printf("%d\n", v0);
}
EOF
$CC $OMP -fPIC -c *.c
$LINK_CC $OMP -shared lib.o -o libk.so
if $LINK_CC $OMP main.o -L. -lk -Wl,-rpath,"$PWD" -o p 2>err; then
  assert_stdout 7 ./p
else
  cat err
  grep -qF main.o err
fi
