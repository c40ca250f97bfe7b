# An option that offlink cannot split for gets one whole-program unit. It is cached unless the option has files of its own.
{ print_declare_target <<<'int value(void); int __wrap_value(void) { return 7; }' && print_kernel_source a 'value()'; } >a.c
print_declare_target <<<'int value(void) { return 1; }' >value.c
print_main_source a >main.c
$CC $OMP_LTO -c a.c value.c main.c
link_command="$LINK_CC $OMP_LTO -Wl,--device-compiler=-fuse-ld=lld main.o a.o value.o -o p"
assert_link_statistics joined=1 $link_command -Xoffload-linker --wrap=value
assert_stdout "1 7" ./p
assert_file_contains 'the device link has the option `--wrap=value`' <(offlink explain p)
assert_link_statistics joined=0 $link_command -Xoffload-linker --wrap=value
for _ in 1 2; do
  $link_command -Xoffload-linker -Map=device.map
  assert_file_contains __omp_offloading device.map
  echo stale >device.map
done

use_gpu hip
compile_gpu_object k <<<'__device__ int twice(int); KERNEL k(int *p) { *p = twice(*p); } int main() { k<<<1, 1>>>(nullptr); }'
compile_gpu_object twice <<<'__device__ int twice(int v) { return 2 * v; }'
mkdir stock ours
$STOCK -fsave-optimization-record -ftime-trace k.o twice.o -o stock/p
for _ in 1 2; do
  $LINK -fsave-optimization-record -ftime-trace -Xoffload-linker --time-trace=trace.json k.o twice.o -o ours/p
  diff <(ls stock) <(ls ours)
  assert_file_contains twice ours/p.amdgcn.gfx90a.img.opt.ld.yaml
  assert_file_contains traceEvents trace.json
  rm ours/* trace.json
done
assert_link_statistics compiled=2 $LINK -ftime-trace k.o twice.o -o p

# The image of -fopenmp-target-jit is bitcode, which the runtime compiles.
$link_command -fopenmp-target-jit
assert_file_contains bitcode <(offlink inspect --json p)
