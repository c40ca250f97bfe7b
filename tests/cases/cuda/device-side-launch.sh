# A kernel that launches a kernel links with -lcudadevrt for the host, the device or both, and its child is kept.
# Needs: cuda
cat >main.cu <<'EOF'
extern "C" __device__ void *cudaGetParameterBuffer(unsigned long, unsigned long);
extern "C" __device__ int cudaLaunchDevice(void *, void *, dim3, dim3, unsigned = 0, void * = nullptr);
KERNEL child(int *p) { *p = 7; }
KERNEL parent(int *p) { child<<<1, 1>>>(p); }
int main() { parent<<<1, 1>>>(nullptr); }
EOF
for_device="-Xoffload-linker -lcudadevrt -Xoffload-linker -L$CUDA_PATH/lib" for_host="-L$CUDA_PATH/lib -lcudadevrt"
for mode in cuda cuda-lto; do
  use_gpu $mode
  $COMPILE main.cu
  for library in "$for_device" "$for_host" "$for_device $for_host"; do
    $LINK main.o $library -o p
    assert_file_contains 'launch parent' <(./p)
    assert_file_contains 'Function child' <(cuobjdump -res-usage p)
  done
  assert_fails_with 'undefined device symbol `cudaLaunchDevice`' $LINK main.o -o p
done
