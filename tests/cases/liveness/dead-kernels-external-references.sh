# A kernel is retained when its host function is reachable through dlsym, a shared library callback or host LTO code.
print_kernel_source a 11 >a.c
cat >by-name.c <<'EOF'
#include <dlfcn.h>
int printf(const char *, ...);
int main(void) { printf("%d", ((int (*)(void))dlsym(0, "a"))()); }
EOF
echo 'int a(void); int library(void) { return a(); }' >library.c
print_main_source library >main.c
$CC $OMP_LTO -c a.c main.c
$CC -c by-name.c
$CC -shared -fPIC library.c -o libk.so
$CC -flto -c library.c
$LINK_CC $OMP_LTO -rdynamic by-name.o a.o -o p
assert_stdout 11 ./p
$LINK_CC $OMP_LTO -Wl,--export-dynamic-symbol=a by-name.o a.o -o p
assert_stdout 11 ./p
$LINK_CC $OMP_LTO main.o a.o -L. -lk -Wl,-rpath,"$PWD" -o p
assert_stdout "1 11" ./p
for linker in $LINKERS; do
  $LINK_CC $OMP_LTO -flto -fuse-ld=$linker main.o a.o library.o -o p
  assert_stdout "1 11" ./p
done
print_main_source >main.c
$CC $OMP_LTO -c main.c
assert_link_statistics dead=1 $LINK_CC $OMP_LTO main.o a.o -o p
assert_stdout 1 ./p 2>err
assert_stdout "" cat err
