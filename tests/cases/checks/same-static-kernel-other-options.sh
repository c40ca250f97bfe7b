# A static function in a header links when the two files that include it use different options or include paths.
mkdir include sub
cat >include/sum.h <<'EOF'
#include "../dev.h"
#include <assert.h>
static inline int sum(int n) {
  int r = 0;
#pragma omp target map(r)
  { assert(n > 0); for (int i = 0; i < n; i++) r += on_device() ? i ^ n : 1000; }
  return r;
}
EOF
printf '#include "sum.h"\nint other(void) { return sum(3); }\n' >sub/a.c
printf '#include "sum.h"\nint other(void); int main(void) { printf("%%d %%d\\n", sum(4), other()); }\n' >main.c
rejected_options=
link_with_options() {
  $CC $OMP $1 -O2 -Iinclude -c main.c
  $CC $OMP $1 $2 -c sub/a.c
  if $LINK_CC $OMP $1 -O2 main.o a.o -o p; then
    assert_stdout "22 6" ./p
  else
    rejected_options+=" [$*]"
  fi
}
for lto_flag in -foffload-lto -fno-offload-lto; do
  link_with_options $lto_flag "-O2 -Iinclude"
  link_with_options $lto_flag "-O2 -I$PWD/include"
  link_with_options $lto_flag "-O3 -Iinclude -fstack-protector-strong -fno-omit-frame-pointer"
  link_with_options $lto_flag "-Os -Iinclude"
  link_with_options $lto_flag "-O0 -Iinclude"
  link_with_options $lto_flag "-O1 -g -DNDEBUG -Iinclude"
  link_with_options $lto_flag "-O3 -march=x86-64-v2 -ffast-math -Iinclude"
done
[ -z "$rejected_options" ] || fail_test "rejected options:$rejected_options"
