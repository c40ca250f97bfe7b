# Editing a thin archive member that a kernel calls updates the device image.
cat >main.c <<'EOF'
#include "dev.h"
int value(void);
int main(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? value() : -1;
  printf("%d %d\n", value(), r);
}
EOF
$CC $OMP_LTO -c main.c
for n in 1 2; do
  echo "int value(void) { return $n; }" >value.c
  $CC -O2 -fPIC -c value.c
  rm -f libvalue.a
  $AR rcsT libvalue.a value.o
  $LINK_CC $OMP_LTO main.o -L. -lvalue -o p
  assert_stdout "$n $n" ./p
done

# The cache key also covers a library named by a linker script, and the linker's LD_RUN_PATH variable.
for n in 3 4; do
  echo "int value(void) { return $n; }" | $CC -O2 -fPIC -x c -c - -o value$n.o
  $AR rcs libvalue$n.a value$n.o
  echo "INPUT(libvalue$n.a)" >libscript.so
  $LINK_CC $OMP_LTO main.o -L. -lscript -o p
  assert_stdout "$n $n" ./p
done
assert_link_statistics joined=0 $LINK_CC $OMP_LTO main.o -L. -lscript -o p
LD_RUN_PATH=/elsewhere assert_link_statistics joined=1 $LINK_CC $OMP_LTO main.o -L. -lscript -o p
