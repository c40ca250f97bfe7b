# The RPC client and the heap of OpenMP's device runtime are in the image only if optimized code uses them.
# Needs: cuda openmp19 rocm-device-libs
print_declare_target >runtime.cpp <<'EOF'
#ifdef __AMDGCN__
[[gnu::visibility("protected"), gnu::weak]] int client asm("__llvm_rpc_client");
static char heap[1 << 20];
int allocate(int size) { return size > 4 ? heap[size]++ + client++ : size; }
#else
int allocate(int size) { return size; }
#endif
EOF
cat >main.cpp <<'EOF'
#pragma omp declare target
int allocate(int);
#pragma omp end declare target
int main(int n, char **) {
#pragma omp target map(n)
  n += allocate(SIZE);
#pragma omp target teams map(n)
  n *= allocate(SIZE);
}
EOF
use_gpu_openmp gfx90a
for size in 2 n; do
  $STOCK -DSIZE=$size -c main.cpp runtime.cpp
  $LINK main.o runtime.o -o program
  offlink extract -o $size program
  llvm-readelf-22 --symbols $size/* >$size.symbols
done
assert_file_excludes 'heap\|rpc_client' 2.symbols
assert_file_contains heap n.symbols
grep 'WEAK *PROTECTED.* __llvm_rpc_client' n.symbols
