# A kernel is retained when a transitive shared library dependency calls its host function.
cat >main.c <<'EOF'
#include "dev.h"
int outer(void);
int callback(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? 11 : -1;
  return r;
}
int main(void) { printf("%d\n", outer()); }
EOF
echo 'int callback(void); int inner(void) { return callback(); }' >inner.c
echo 'int inner(void); int outer(void) { return inner(); }' >outer.c
$CC -shared -fPIC inner.c -o libinner.so
$CC -shared -fPIC outer.c -L. -linner -Wl,-rpath,"$PWD" -o libouter.so
$CC $OMP_LTO -c main.c
$LINK_CC $OMP_LTO -fuse-ld=bfd main.o -L. -louter -Wl,-rpath,"$PWD" -o p
assert_stdout 11 ./p
