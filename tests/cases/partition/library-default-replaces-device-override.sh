# When a static library calls a function that the program overrides, device code also uses the program's definition.
cat >main.c <<'EOF'
#include "dev.h"
int solve(void);
#pragma omp declare target
int on_error(void) { return 2; }
#pragma omp end declare target
int main(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? solve() : -1;
  printf("%d %d\n", solve(), r);
}
EOF
echo 'int on_error(void); int solve(void) { return on_error(); }' >solve.c
echo 'int on_error(void) { return 1; }' >default.c
$CC -O2 -fPIC -c solve.c default.c
$AR rcs libsolve.a solve.o default.o
$CC $OMP_LTO -c main.c
$LINK_CC $OMP_LTO main.o -L. -lsolve -o p
assert_stdout "2 2" ./p

# A member that is extracted for another symbol overrides the program's weak definition.
sed -i 's/^int on_error/__attribute__((weak)) int on_error/; s/? solve()/? solve() * 10 + on_error()/' main.c
echo 'int on_error(void) { return 3; } int solve(void) { return 4; }' >strong.c
$CC -O2 -fPIC -c strong.c
$AR rcs libstrong.a strong.o
$CC $OMP_LTO -c main.c
$LINK_CC $OMP_LTO main.o -L. -lstrong -o p
assert_stdout "4 43" ./p
