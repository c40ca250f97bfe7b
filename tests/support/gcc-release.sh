# Tests the GCC release $1, from 13 on, against its own stock link. It runs inside that release's root.
. "$SUPPORT/common.sh"
. "$SUPPORT/gcc.sh"
release=$1 GCC=gcc-$1
{ print_declare_target <<<'__attribute__((weak)) int twice = 6; static int own = 7;' && print_update_source alpha twice && print_update_source also own; } >a.c
{ print_declare_target <<<'__attribute__((weak)) int twice = 6;' && print_update_source beta twice; } >b.c
{ echo '#include <math.h>' && print_target_region root 'r = sqrt(r + 9.0)'; } >root.c
print_host_main_source beta also alpha root >main.c
$GCC $GOMP -g -fPIC -c a.c b.c root.c main.c
assert_link_statistics "images=3" offlink $GCC $GOMP -Wl,--offlink-cpu main.o a.o b.o root.o -lm -o p
assert_stdout "twice=6 beta own=7 also twice=6 alpha root" print_trace ./p
assert_stdout "6 7" list_amdgcn_variables p
assert_file_excludes 'UND \S' <(readelf -W --dyn-syms p.hsaco | grep -v WEAK)
assert_stdout "0 0 0 3" run_on_cpu_device ./p
assert_file_excludes ' no ' <(offlink doctor $GCC | grep OpenMP)

# libgomp gets the version word, the counts and the environment that the stock link gives it.
cat >registration.c <<'EOF'
#include <stdio.h>
#include <stdlib.h>
void GOMP_offload_unregister_ver(void) {}
void GOMP_offload_register_ver(unsigned version, void *table, int type, unsigned *data) {
  printf("type %d version %x requires %x", type, version, data[0]);
  if (type == 8)
    printf(" counts %d %d %d stack %s xnack %s", data[4], data[8], data[9], getenv("GCN_STACK_SIZE"), getenv("HSA_XNACK"));
  puts("");
}
EOF
$GCC -shared -fPIC registration.c -o registration.so
assert_same_registration() {
  $GCC $GOMP "$@" -o stock
  offlink $GCC $GOMP "$@" -o p
  diff <(LD_PRELOAD=./registration.so ./stock | sort) <(LD_PRELOAD=./registration.so ./p | sort | tee registration)
  assert_file_contains 'type 8' registration
}
echo 'int main(void) {}' | $GCC -x c -c - -o empty.o
assert_same_registration empty.o a.o -foffload-options=amdgcn-amdhsa=-mstack-size=65536
{ echo '#pragma omp requires unified_shared_memory' && print_target_region shared; } >shared.c
$GCC $GOMP -c shared.c
# Debian's GCC 13 has libraries only for its default processor.
if ((release > 13)); then
  assert_same_registration empty.o shared.o -foffload=amdgcn-amdhsa -foffload-options=-march=gfx90a
  assert_same_registration empty.o a.o -foffload=amdgcn-amdhsa -foffload-options='-march=gfx90a -mxnack=off'
fi

$GCC $GOMP -D_FORTIFY_SOURCE=2 -fcf-protection -fstack-protector-strong -c "$SUPPORT/hardened.c"
offlink $GCC $GOMP hardened.o -o p
assert_stdout main print_trace ./p

cat >indirect.c <<'EOF'
#pragma omp requires reverse_offload
#if __GNUC__ >= 14
#pragma omp begin declare target indirect
#else
#pragma omp begin declare target
#endif
static int first(int x) { return x; }
int second(int x) { return x + 1; }
#pragma omp end declare target
int main(int count, char **arguments) {
  int (*function)(int) = count ? first : second, r;
#pragma omp target map(from : r)
  {
    r = function(1);
#pragma omp target device(ancestor : 1) map(r)
    r++;
  }
}
EOF
$GCC $GOMP -c indirect.c
offlink $GCC $GOMP -foffload-options=nvptx-none=-march=sm_70 indirect.o -o p
assert_stdout main print_trace ./p
assert_ptx_links ./p
assert_file_contains '{ main$_omp_fn$1$nohost$0,0 }' <(cat ptx/*.ptx | sed 's/{/{ /; s/, /,/g')
extract_amdgcn_image p
((release < 14)) || assert_file_contains .offload_ind_func_table <(readelf -W --dyn-syms p.hsaco)
if ((release < 15)); then
  offlink $GCC $GOMP -foffload-options=nvptx-none=-march=sm_30 indirect.o -o p 2>warning
  assert_file_contains 'no image for nvptx-none' warning
fi
assert_fails_with 'indirect.o and root.o have different `requires`' offlink $GCC $GOMP indirect.o root.o -lm -o p
assert_fails_with 'cannot model `requires reverse_offload`' offlink $GCC $GOMP -Wl,--offlink-cpu indirect.o -o p
