# A response file that is a pipe is read only once, with or without device code in the link.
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
$LINK_CC $OMP_LTO @<(echo a.o) -o p
assert_stdout 1 ./p
printf 'int printf(const char *, ...);\n#ifndef N\n#define N 0\n#endif\nint main(void) { printf("%%d\\n", N); }\n' >b.c
$LINK_CC @<(echo -DN=5) b.c -o p
assert_stdout 5 ./p

# Cover standard input, a named pipe, a pipe named in another response file, and pipes passed to the linker.
echo a.o | $LINK_CC $OMP_LTO @/dev/stdin -o p1
mkfifo named
echo a.o >named &
$LINK_CC $OMP_LTO @named -o p2
echo @/dev/fd/7 >outer
$LINK_CC $OMP_LTO @outer -o p3 7< <(echo a.o)
$LINK_CC $OMP_LTO -Wl,@<(echo a.o) -Wl,--version-script=<(echo '{ local: *; };') -o p4
for program in p1 p2 p3 p4; do
  assert_stdout 1 ./$program
done
