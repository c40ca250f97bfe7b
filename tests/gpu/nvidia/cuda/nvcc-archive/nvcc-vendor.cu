__device__ int offset();
__device__ int vendor_state = 3;
__managed__ int vendor_total = 100;
__device__ int vendor_rank() { return vendor_state + offset(); }
static __global__ void accumulate() { vendor_total += vendor_state; }

int vendor_init(int rank) {
  cudaMemcpyToSymbol(vendor_state, &rank, sizeof rank);
  accumulate<<<1, 1>>>();
  cudaDeviceSynchronize();
  return vendor_total;
}
