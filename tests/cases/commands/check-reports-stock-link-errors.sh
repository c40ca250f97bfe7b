# `offlink check` reports the errors in programs that the stock toolchain links incorrectly, and accepts valid programs.
# Needs: openmp19
print_main_source a >main.c
print_kernel_source a 11 >a.c
$CC $OMP -fPIC -c main.c a.c
$CC $OMP main.o a.o -o p
assert_stdout "p: passed: 2 entries, 1 images" offlink check p
assert_fails_with 'a.o: not a linked program' offlink check a.o

echo 'INPUT(a.o)' >script.ld
$CC $OMP main.o script.ld -o p
assert_check_reports 'of `a` is in the table, and not in the image for x86_64' p
$CC -fopenmp main.o a.o -L/usr/lib/llvm-22/lib -lomptarget -o p
assert_check_reports 'there is no OpenMP image' p
clang-19 $OMP -isystem "$TOOLCHAINS/openmp19/usr/lib/llvm-19/lib/clang/19/include" -c a.c -o old.o
$CC $OMP main.o old.o -o p
assert_check_reports 'in the table of an older clang' p
$CC $OMP -r a.o -o part.o
$CC $OMP main.o part.o -o p
assert_check_reports 'which does not exist' p
{
  echo '#pragma omp requires unified_shared_memory'
  cat a.c
} >usm.c
$CC $OMP main.o usm.c -o p
assert_check_reports 'clauses in only 1 of 2 files' p

{
  print_kernel_source work VALUE | sed 's/^int work/static &/'
  echo 'int NAME(void) { return work(); }'
} >twice.c
link_duplicate_kernels() {
  $CC $OMP -c -DNAME=a -DVALUE=11 twice.c -o first.o
  $CC $OMP -c -DNAME=b -DVALUE="$1" twice.c -o second.o
  $CC $OMP main.o first.o second.o -o p
}
link_duplicate_kernels 11
offlink check p
link_duplicate_kernels 22
assert_check_reports 'has different definitions in two files' p

print_declare_target <<<'int block(void) { return 9; }' >block.c
{
  print_declare_target <<<'int block(void);'
  print_kernel_source a 'block()'
} >user.c
$CC $OMP -fPIC -shared block.c -o libblock.so
$CC $OMP main.o user.c -L. -lblock -Wl,-rpath,"$PWD" -o p
assert_check_reports 'device code uses `block` of libblock.so' p
{
  print_declare_target <<<'__attribute__((weak)) int block(void) { return 5; }'
  print_kernel_source a 'block()'
} >weak.c
print_kernel_source tuned 1 >>block.c
$CC $OMP -c block.c
$AR rc libtuned.a block.o
$CC $OMP main.o weak.c libtuned.a -o p
assert_check_reports '`block` is weak on the host' p

for driver in hip bundle; do
  use_gpu $driver 22 gfx90a:xnack+,gfx1030
  echo 'KERNEL both() {}' | compile_gpu_object both
  echo 'KERNEL narrow() {}' | COMPILE=${COMPILE/,gfx1030/} compile_gpu_object narrow
  $STOCK -shared both.o narrow.o -o libk.so
  offlink check --arch gfx90a:sramecc+:xnack+ libk.so
  assert_check_reports '`narrow`' --arch gfx1030 libk.so
  assert_check_reports 'HIP code that gfx90a:xnack- cannot run' --arch gfx90a:xnack- libk.so
done

. "$SUPPORT/gcc.sh"
{
  echo 'long linked;'
  echo '#pragma omp declare target link(linked)'
  print_target_region alpha 'linked++' 'map(linked)'
} >a.c
{
  print_declare_target <<<'long plain = 2;'
  print_update_source beta plain
} >b.c
print_host_main_source alpha beta >main.c
gcc $GOMP -ffunction-sections -c a.c b.c main.c
gcc $NVPTX -no-pie main.o a.o b.o -o p
assert_check_reports '`linked` on the host is paired with `plain`' p
gcc $AMDGCN -no-pie main.o a.o b.o -o p
offlink check p
gcc $NVPTX -no-pie -Wl,--gc-sections main.o a.o b.o -o p
assert_check_reports 'has 0 entries on the host and 2 for compute_30' p
gcc $NVPTX -fuse-ld=mold main.o a.o b.o -o p
assert_check_reports 'there is no image' p
offlink gcc $GOMP -Wl,--gc-sections main.o a.o b.o -o p
offlink check p
offlink check --arch sm_90 p
assert_check_reports 'gfx90a cannot run' --arch gfx90a p
