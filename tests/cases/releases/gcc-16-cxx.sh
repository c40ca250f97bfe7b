# With GCC 16, C++ regions link with exceptions, the device's libstdc++ and constructors in several objects. The CPU
# device implements omp_target_memset, and rejects `self_maps` and a folded omp_is_initial_device().
# Needs: debian-unstable cuda
cat >inside.sh <<'END'
. "$SUPPORT/common.sh"
. "$SUPPORT/gcc.sh"
for name in a b; do
  { echo '#include <vector>' && print_declare_target <<<"static struct S { int v; S() : v(3) {} } state;" && echo 'extern "C"' &&
    print_target_region $name 'try { std::vector<int> v(r + 2); r = v.at(1) + state.v; } catch (...) { r = -1; }'; } >$name.cpp
done
print_host_main_source a b >main.c
gcc-16 -c main.c
g++-16 $GOMP -c a.cpp b.cpp
assert_link_statistics "images=2 units=4" offlink g++-16 $GOMP main.o a.o b.o -o p
g++-16 $GOMP main.o a.o b.o -o stock
diff <(print_trace ./stock) <(print_trace ./p)
assert_ptx_links ./p
assert_file_contains __do_global_ctors <(cat ptx/*.ptx)

cat >memset.c <<'SOURCE'
#include <omp.h>
#include <stdio.h>
int main(void) {
  int *cell = omp_target_memset(omp_target_alloc(4, 0), 1, 4, 0), r;
#pragma omp target is_device_ptr(cell) map(from : r)
  r = omp_is_initial_device() ? 0 : *cell;
  printf("%x\n", r);
}
SOURCE
offlink gcc-16 $GOMP -fPIC -foffload=disable -Wl,--offlink-cpu memset.c -o p
assert_stdout 1010101 run_on_cpu_device ./p
gcc-16 $GOMP -fPIC -c memset.c
assert_fails_with 'compile it with -fno-builtin-omp_is_initial_device' offlink gcc-16 $GOMP -Wl,--offlink-cpu memset.o -o p
gcc-16 $GOMP -fPIC -fno-builtin-omp_is_initial_device -c memset.c
offlink gcc-16 $GOMP -foffload=disable -Wl,--offlink-cpu memset.o -o p
assert_stdout 1010101 run_on_cpu_device ./p
sed -i '1i #pragma omp requires self_maps' memset.c
assert_fails_with '`self_maps`' offlink gcc-16 $GOMP -fPIC -foffload=disable -Wl,--offlink-cpu memset.c -o p
END
run_in_root debian-unstable bash inside.sh
