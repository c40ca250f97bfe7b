# A command without device code is passed to the compiler unchanged, for both GCC and clang.
echo 'int main(void) { return 0; }' >main.c
for compiler in gcc $CC "$CC $OMP" "$CC -fopenmp"; do
  $compiler -c main.c
  offlink $compiler -c main.c -o again.o
  # The order in the file may differ, because offlink adds OpenMP's empty device code last.
  cmp <(objdump -rst main.o | tail -n +3) <(objdump -rst again.o | tail -n +3)
  $CC -c main.c
  $compiler main.o -o stock
  offlink $compiler main.o -o p 2>err
  cmp stock p
  assert_stdout "" cat err
done
assert_stdout "$($CC --version)" offlink $CC --version
assert_fails_with "undefined reference to \`main'" offlink gcc -x c /dev/null -o p
assert_stdout 0 jq .units <(offlink stats --json)
