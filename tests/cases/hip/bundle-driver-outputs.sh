# The bundle driver's links that end in a fat binary, a code object or an archive match the stock ones, as does -save-temps.
use_gpu bundle 22 gfx90a,gfx942
compile_gpu_object k <<<'__device__ int scale(int); KERNEL apply(int *p) { *p = scale(*p); } extern "C" int run() { apply<<<1, 1>>>(nullptr); return 0; }'
compile_gpu_object scale <<<'__device__ int scale(int x) { return 5 * x; } KERNEL loaded_by_name() {}'
$AR rc libscale.a scale.o
stock_command=${STOCK% -Wl,runtime.o}
for inputs in "k.o scale.o" "k.o libscale.a" "k.o scale.o --offload-compress" "k.o scale.o --no-gpu-bundle-output --no-offload-arch=gfx942"; do
  $stock_command --offload-device-only $inputs -o stock.out
  assert_link_statistics dead=0 offlink $stock_command --offload-device-only $inputs -o ours.out
  cmp <(head -c4 stock.out) <(head -c4 ours.out)
  assert_file_contains ' identical, 0 changed, 0 added, 0 removed' <(offlink diff stock.out ours.out)
done

compile_host_main run
$stock_command --emit-static-lib k.o scale.o -o libstock.a
$CXX main.o libstock.a runtime.o -o stock
for _ in 1 2; do
  assert_link_statistics "images=2 kernels=4" offlink $stock_command --emit-static-lib k.o scale.o -o libours.a
done
assert_stdout 3 grep -c . <($AR t libours.a)
$LINK_CXX main.o libours.a runtime.o -o p
diff <(./stock) <(./p)
assert_file_contains '4 identical' <(offlink diff stock p)

$LINK -save-temps main.o k.o scale.o -o p
assert_file_contains 'launch apply' <(./p)
[ -d p.offlink ]
