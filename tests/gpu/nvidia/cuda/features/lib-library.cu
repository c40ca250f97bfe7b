// A shared library, with an image and a variable of its own.
static __device__ int calls = 40;

static __global__ void count(int *out) { *out = ++calls; }

void count_in_library(int *out) { count<<<1, 1>>>(out); }
