# LLVM declares a pointer variable as .b64 and defines it as .u64. Small units that do the two must not share a run of ptxas.
# Needs: cuda
use_gpu cuda-lto
compile_gpu_object first <<'EOF'
extern __device__ int *second;
__device__ int **first = &second;
__global__ void read_first(int *result) { *result = **first; }
int main() { read_first<<<1, 1>>>(nullptr); }
EOF
compile_gpu_object second <<'EOF'
__device__ int value;
__device__ int *second = &value;
EOF
$STOCK first.o second.o -o stock
$LINK first.o second.o -o program
compare_kernels absent=0 stock program
