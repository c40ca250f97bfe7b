# A link that discards notes or omits section headers succeeds, and its output runs.
cat >a.c <<'EOF'
#include "dev.h"
int main(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device();
  printf("%d\n", r);
}
EOF
$CC $OMP_LTO -c a.c
echo 'SECTIONS { /DISCARD/ : { *(.note .note.*) *(.comment) } } INSERT AFTER .bss;' >small.ld
rejected_options=
for options in -Wl,-T,small.ld,--build-id=none "-fuse-ld=lld -Wl,-z,nosectionheader"; do
  if $LINK_CC $OMP_LTO a.o $options -o p; then
    assert_stdout 1 ./p
  else
    rejected_options+=" [$options]"
  fi
done
[ -z "$rejected_options" ] || fail_test "rejected options:$rejected_options"
