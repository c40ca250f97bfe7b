# A kernel is retained when an abbreviated GNU ld option exports its host function.
cat >a.c <<'EOF'
#include "dev.h"
#include <dlfcn.h>
int by_name(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? 11 : -1;
  return r;
}
int main(void) { printf("%d\n", ((int (*)(void))dlsym(0, "by_name"))()); }
EOF
$CC $OMP_LTO -c a.c
$LINK_CC $OMP_LTO -fuse-ld=bfd a.o -Wl,--export-dyn -o p
assert_stdout 11 ./p

# Repeat with other abbreviations that offlink does not parse, and with stripped output.
echo '{ by_name; };' >list
for options in -Wl,--export-dyn,-s -Wl,--export-dynamic-symbol-l=list,-s; do
  $LINK_CC $OMP_LTO -fuse-ld=bfd a.o $options -o p
  assert_stdout 11 ./p
done
