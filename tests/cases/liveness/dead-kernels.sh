# An unreachable kernel is removed from the image and the entry table. Each kind of reference retains a kernel.
# Needs: cuda
cat >k.cu <<'EOF'
#define CASE(name) KERNEL name(int *p) { *p = __LINE__; }
#define LAUNCH(name) name<<<1, 1>>>(nullptr)
CASE(called) CASE(dead) CASE(dead_by_static) CASE(in_table) CASE(in_dead_table) CASE(by_static) CASE(by_tail_call)
CASE(by_constructor) CASE(by_used_function) CASE(by_host_file) CASE(by_switch)
extern "C" __attribute__((used)) __global__ void marked_used() {}
__attribute__((noinline)) static void dead_helper() { LAUNCH(dead_by_static); }
void never() { LAUNCH(dead); dead_helper(); }
void (*dead_table[])(int *) = {in_dead_table};
void (*table[])(int *) = {in_table};
__attribute__((noinline)) static void helper() { LAUNCH(by_static); }
__attribute__((noinline)) static void last() { LAUNCH(by_tail_call); }
__attribute__((noinline)) void jump() { last(); }
__attribute__((constructor)) static void start() { LAUNCH(by_constructor); }
__attribute__((used)) static void kept() { LAUNCH(by_used_function); }
void for_host() { LAUNCH(by_host_file); }
void host();
int main(int count, char **) {
  LAUNCH(called); LAUNCH(table[0]); helper(); jump(); host();
  switch (count) { case 1: LAUNCH(by_switch); break; case 2: host(); case 3: helper(); case 4: jump(); case 5: host(); }
}
EOF
echo 'void for_host(); void host() { for_host(); }' >host.cpp
g++ -c host.cpp
live_kernels="by_constructor by_host_file by_static by_switch by_tail_call by_used_function called in_table marked_used"
for gpu in hip cuda-lto; do
  use_gpu $gpu
  for options in -O0 -O2 "-ffunction-sections -fdata-sections" "-fPIC -fno-semantic-interposition" -fno-pic; do
    $COMPILE $options k.cu
    $LINK -no-pie k.o host.o -o p
    ./p >log
    assert_file_excludes UNREGISTERED log
    for name in $live_kernels; do
      assert_file_contains "kernel $name" log
    done
    case $options in
    -fPIC*) ;;
    *)
      assert_stdout "$live_kernels" list_kernels p
      assert_file_excludes "kernel .*dead" log
      ;;
    esac
  done
  $COMPILE -fPIC k.cu
  assert_link_statistics dead=0 $LINK -shared k.o host.o -o libk.so
  assert_link_statistics dead=0 $LINK -rdynamic k.o host.o -o p
  assert_link_statistics dead=1 $LINK -Wl,-u,_Z5neverv k.o host.o -o p
  OFFLINK_KEEP_KERNELS=1 assert_link_statistics dead=0 $LINK k.o host.o -o p
  $COMPILE -flto k.cu
  assert_link_statistics dead=0 $LINK -flto -fuse-ld=lld k.o host.o -o p
  # Without local symbols, liveness analysis cannot find the boundaries of static functions.
  $COMPILE k.cu
  $OBJCOPY --discard-all k.o
  $LINK k.o host.o -o p
  assert_file_excludes UNREGISTERED <(./p)
done
# A bundle driver object registers all its kernels itself, so a dead kernel is replaced by a stub that traps.
use_gpu bundle
$COMPILE k.cu
$STOCK k.o host.o -o stock
assert_link_statistics dead=3 $LINK k.o host.o -o p
compare_kernels "identical=9 absent=3" stock p
assert_stdout "$(list_kernels stock)" list_kernels p
