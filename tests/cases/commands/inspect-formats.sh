# `offlink inspect` and `offlink extract` read objects, archives and programs in each container format, and their
# results match the vendor tools'.
# Needs: cuda
cat >k.cu <<'EOF'
__device__ int counter[3];
template <class T> __global__ void scale(T *p) {
  __shared__ T tile[64];
  tile[*counter] = *p;
  __asm__ volatile("" ::: "memory");
  *p = tile[counter[1]];
}
template __global__ void scale(float *);
template __global__ void scale(double *);
int main() {}
EOF
query_inspect_json() { offlink inspect --json "${@:2}" | jq -r "[.files[]$1] | join(\" \")"; }
kernel_filter='.images[].kernels[].demangled'
expected_kernels='void scale<double>(double*) void scale<float>(float*)'

for driver in hip bundle; do
  use_gpu $driver 22 gfx90a:xnack+,gfx1030
  $COMPILE k.cu
  $AR rc "lib$driver.a" k.o
  assert_stdout "lib$driver.a(k.o)" query_inspect_json .name "lib$driver.a"
  assert_stdout "bitcode bitcode" query_inspect_json '.images[].format' "lib$driver.a"
  assert_stdout "$expected_kernels" query_inspect_json "$kernel_filter" --arch gfx90a --sort name k.o
  $STOCK k.o -o plain
  $STOCK --offload-compress k.o -o packed
  assert_stdout "zstd zstd" query_inspect_json '.images[].compression' packed
  assert_stdout "512 256" query_inspect_json '.images[].kernels[].shared_memory' --arch gfx1030 --sort name packed
  assert_stdout 12 query_inspect_json '.images[].variables[].size' --arch gfx1030 --name counter packed
  assert_stdout "4 identical, 0 changed, 0 added, 0 removed" offlink diff plain packed
done
assert_stdout images/packed-gfx1030.0.hsaco offlink extract --arch gfx1030 packed -o images
$OBJCOPY --dump-section .hip_fatbin=bundle plain
clang-offload-bundler-22 -unbundle -type=o -input=bundle -targets=hipv4-amdgcn-amd-amdhsa--gfx1030 -output=unbundled
cmp unbundled images/packed-gfx1030.0.hsaco
assert_stdout "gfx1030" query_inspect_json '.images[].architecture' unbundled
assert_fails_with 'cannot write images/packed-gfx1030.0.hsaco' offlink extract --arch gfx1030 packed -o images

for mode in speed size; do
  "$CUDA_PATH/bin/nvcc" -gencode 'arch=compute_80,code=[sm_80,compute_80]' -gencode arch=compute_90a,code=sm_90a \
    -Xfatbin -compress-all -compress-mode=$mode -c k.cu -o $mode.o
  assert_stdout "compute_80 sm_80 sm_90a" query_inspect_json '.images[].architecture' --sort name $mode.o
  assert_stdout "$expected_kernels" query_inspect_json "$kernel_filter" --arch compute_80 --sort name $mode.o
done
assert_stdout "lz4 zstd" query_inspect_json '.images[0].compression' speed.o size.o
expected_resources=$("$CUDA_PATH/bin/cuobjdump" -res-usage -arch sm_80 size.o | sed -nE 's/.*REG:(\w+) STACK:(\w+) SHARED:(\w+).*/\1 \2 \3/p' | xargs)
assert_stdout "$expected_resources" query_inspect_json '.images[].kernels[] | .registers, .scratch, .shared_memory' --arch sm_80 size.o
offlink inspect size.o >summary
grep -qE 'CUDA +sm_90a +elf +1 +2 +1 ' summary

print_main_source >main.c
$CC $OMP_LTO -flto -c main.c
$LINK_CC $OMP_LTO -flto -fuse-ld=lld main.o -o p
assert_stdout "own, line 4 own, line 4" query_inspect_json "$kernel_filter" main.o p
assert_stdout "llvm_offload_entries 1  offlink 1 1" query_inspect_json '.tables[] | .source, .version, .stamp_version' p
assert_stdout 1 jq .version <(offlink inspect --json p)

printf '%s\n' 'int main(void) {' '#pragma omp target' ';}' >main.c
gcc -fopenmp -c main.c
gcc -fopenmp -no-pie -s main.o -o stock
assert_stdout "main, region 0 main, region 0 main, region 0" query_inspect_json "$kernel_filter" main.o stock
assert_stdout "gcc-ir ptx elf" query_inspect_json '.images[].format' main.o stock
assert_stdout "/bin/true: no device code" offlink inspect /bin/true
assert_fails_with 'main.c: not an object' offlink inspect main.c
