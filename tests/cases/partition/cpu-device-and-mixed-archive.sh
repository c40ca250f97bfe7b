# The CPU device image links an archive member's device code but not its host code, and still extracts the host-only
# members that device code calls.
cat >member.c <<'EOF'
#include <stdio.h>
#pragma omp declare target
int helper(void);
int first(void) { return 6; }
int (*table[])(void) = {first};
int call_table(void) { return table[0](); }
int call_helper(void) { return helper() + first(); }
#pragma omp end declare target
// The device half only declares this.
int launch(void) { return 0; }
int (*launchers[])(void) = {launch};
__attribute__((constructor)) static void start(void) { printf("start "); }
EOF
echo 'int helper(void) { return 10; }' >helper.c
{
  echo 'int call_table(void), call_helper(void);' | print_declare_target
  print_kernel_source through_table 'call_table()'
  print_kernel_source through_helper 'call_helper()'
  print_main_source through_table through_helper call_table
} >main.c
$CC $OMP -O0 -foffload-lto -c member.c
$CC -O2 -fPIC -c helper.c
$CC $OMP_LTO -c main.c
$AR rcs libmixed.a member.o helper.o

for linker in bfd lld; do
  for setting in OFFLINK_RDC=auto OFFLINK_RDC=on OFFLINK_LIBLLVM=0; do
    env $setting $LINK_CC $OMP_LTO -Wl,--device-compiler=-fuse-ld=$linker main.o libmixed.a -o program
    assert_stdout "start 1 6 16 6" ./program
  done
done
