# An alias still refers to the definition in its own file when another file overrides the weak aliasee.
cat >a.c <<'EOF'
#pragma omp declare target
__attribute__((weak)) int hook(void) { return 1; }
int default_hook(void) __attribute__((alias("hook")));
#pragma omp end declare target
EOF
cat >main.c <<'EOF'
#include "dev.h"
#pragma omp declare target
int default_hook(void);
int hook(void) { return 2; }
#pragma omp end declare target
int main(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? 10 * hook() + default_hook() : -1;
  printf("%d %d\n", 10 * hook() + default_hook(), r);
}
EOF
$CC $OMP_LTO -w -c a.c main.c
$LINK_CC $OMP_LTO main.o a.o -o p
assert_stdout "21 21" ./p

# Repeat with an override that has no bitcode, then with the alias itself overridden.
$CC $OMP -O2 -c main.c -o native.o
$LINK_CC $OMP_LTO native.o a.o -o p
assert_stdout "21 21" ./p
sed -i 's/__attribute__((alias/__attribute__((weak, alias/' a.c
echo 'int default_hook(void) { return 3; }' | print_declare_target >b.c
$CC $OMP_LTO -w -c a.c
for lto_flag in -foffload-lto ""; do
  $CC $OMP -O2 $lto_flag -c b.c
  $LINK_CC $OMP_LTO main.o a.o b.o -o p
  assert_stdout "23 23" ./p
done
