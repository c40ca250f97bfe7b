# GCC device code runs from -r objects, and from shared libraries that are loaded and unloaded in any order.
. "$SUPPORT/gcc.sh"
print_target_region alpha >a.c
{
  print_declare_target <<<'static int value = 5;'
  print_update_source beta value
} >b.c
print_target_region own >own.c
print_host_main_source beta own alpha >main.c
gcc $GOMP -fPIC -c a.c b.c own.c main.c
offlink gcc $NVPTX -r b.o a.o -o both.o
offlink gcc $NVPTX main.o own.o both.o -o p
assert_stdout "value=5 beta own alpha" print_trace ./p
gcc $NVPTX -r b.o a.o -o stock.o
assert_fails_with 'stock.o: `gcc -r` has already registered' offlink gcc $NVPTX main.o own.o stock.o -o p
gcc $GOMP -flto -c a.c -o lto.o
assert_fails_with 'lto.o: -r would lose its device code' offlink gcc $NVPTX -r lto.o b.o -o both.o

offlink gcc $NVPTX -shared -Wl,-z,text,--offlink-cpu a.o -o liba.so
offlink gcc $NVPTX -shared -Wl,-z,text,--offlink-cpu b.o -o libb.so
offlink gcc $NVPTX main.o own.o ./liba.so ./libb.so -o p
assert_stdout "value=5 beta own alpha" print_trace ./p
cat >loader.c <<'EOF'
#include <dlfcn.h>
#include <stdio.h>
int own(void);
static void call(void *library, const char *name) { printf("%d\n", ((int (*)(void))dlsym(library, name))()); }
int main(void) {
  void *a = dlopen("./liba.so", RTLD_NOW);
  own();
  void *b = dlopen("./libb.so", RTLD_NOW | RTLD_GLOBAL);
  call(b, "beta"), call(a, "alpha");
  dlclose(a);
  call(b, "beta");
  a = dlopen("./liba.so", RTLD_NOW);
  dlclose(b);
  call(a, "alpha");
}
EOF
offlink gcc $NVPTX -Wl,--offlink-cpu loader.c own.o -o p
assert_stdout "own value=5 beta alpha value=5 beta alpha" print_trace ./p
assert_stdout "0 1 0 1" run_on_cpu_device ./p
