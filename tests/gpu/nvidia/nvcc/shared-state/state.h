// Kernels of different files write and read each of these variables.
#include "../padding.h"
extern __device__ int counter, histogram[64];
extern __device__ bool is_ready;
extern __managed__ int total;
extern __constant__ int weights[4];
template <int I> __device__ int slot = I;
__device__ int &get_hidden();
__device__ int get_prime(int index);
void launch_writers();
