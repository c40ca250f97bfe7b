// Definitions that main.cu references across files.
__constant__ int weights[4];
__device__ int hits;

__device__ int weigh(int index) {
  atomicAdd(&hits, 1);
  return weights[index % 4];
}

__device__ float relax(float value) { return value * 0.5f + 1; }

static __device__ int twice(int value) { return 2 * value; }
static __device__ int negate(int value) { return -value; }
__device__ int (*operations[2])(int) = {twice, negate};

// Nothing calls this, so offlink removes its kernel.
__global__ void never_launched(int *out) { *out = weigh(0); }
void never_called(int *out) { never_launched<<<1, 1>>>(out); }
