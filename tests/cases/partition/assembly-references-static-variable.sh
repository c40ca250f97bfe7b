# A static variable that inline assembly references keeps its symbol name.
cat >a.c <<'EOF'
#include "dev.h"
#pragma omp declare target
__attribute__((used)) static int secret = 11;
static int peek(void) { int v; __asm__("mov secret(%%rip), %0" : "=r"(v)); return v; }
#pragma omp end declare target
EOF
print_kernel_source a 'peek()' >>a.c
print_main_source a >main.c
$CC $OMP_LTO -c *.c
$LINK_CC $OMP_LTO main.o a.o -o p
assert_stdout "1 11" ./p
assert_file_contains 'a.o: its inline assembly names `secret`' <(offlink explain p)
