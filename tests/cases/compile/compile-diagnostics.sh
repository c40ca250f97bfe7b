# Warnings, errors, exit statuses and dependency files are the compiler's, and what offlink does not recognize goes to it.
use_compile hip -MD -Wall --offload-arch=gfx1030
# assert_same_result STATEMENT [OPTION...]: compiles a kernel with STATEMENT, without offlink and with it.
assert_same_result() {
  { print_large_kernel 'KERNEL a' "$1" && print_large_kernel 'KERNEL bb'; } >k.cpp
  for launcher in env offlink; do
    rm -f k.d k.o
    { $launcher $COMPILE "${@:2}" k.cpp -o k.o 2>&1 && echo success || echo "status $?"; } >$launcher.log
    if grep -qx success $launcher.log; then
      cat k.d >>$launcher.log
    fi
  done
  diff env.log offlink.log
}
assert_same_result 'int unused;'
assert_file_contains 'unused variable' offlink.log
assert_file_contains gpu.h offlink.log
assert_same_result 'missing();'
assert_same_result 'asm volatile("no_such_instruction");'
assert_file_contains 'status 1' offlink.log
[ ! -e k.o ]
assert_same_result 'int unused;' -Werror
assert_same_result '_Pragma("clang loop vectorize(enable)") for (int i = 0; p[i] > 0; i++) p[i] = 1;'
assert_file_contains 'loop not vectorized' offlink.log
assert_file_contains 'Wno-pass-failed' <(offlink explain k.o)
assert_same_result '' -Rpass-analysis=kernel-resource-usage
assert_file_contains 'the compile has the option `-Rpass-analysis`' <(offlink explain k.o)
assert_same_result '' -Xarch_host --coverage
[ -s k.gcno ]

# A small file is one job, and so is a file with no kernel.
for source in 'KERNEL k(int *p) { *p = 1; }' 'int f() { return 1; }'; do
  echo "$source" >small.cpp
  compile_both 'units=0 compiled=2' small.cpp
  offlink diff stock.o k.o
done
