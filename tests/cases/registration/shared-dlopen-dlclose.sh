# Plugins with kernels can be loaded, run, unloaded and reloaded by a program that has its own kernel.
print_kernel_source entry 11 >a.c
print_kernel_source entry 22 >b.c
cat >main.c <<'EOF'
#include <dlfcn.h>
#include "dev.h"
int own(void) {
  int r = 0;
#pragma omp target map(from : r)
  r = on_device() ? 1 : -1;
  return r;
}
static int call(const char *path) {
  void *h = dlopen(path, RTLD_NOW);
  int r = ((int (*)(void))dlsym(h, "entry"))();
  dlclose(h);
  return r;
}
int main(void) {
  int o = own(), a = call("./a.so"), b = call("./b.so"), c = call("./a.so");
  printf("%d %d %d %d %d\n", o, a, b, c, own());
}
EOF
$CC $OMP -fPIC -c *.c
$LINK_CC $OMP -shared a.o -o a.so
$LINK_CC $OMP -shared b.o -o b.so
$LINK_CC $OMP main.o -ldl -o p
assert_stdout "1 11 22 11 1" ./p
