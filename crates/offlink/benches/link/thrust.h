// A library's worth of Thrust and CUB algorithms, for one element type T.
// Their kernels are hidden by default, and the stock link with LTO then drops them from the image.
#define CCCL_DETAIL_KERNEL_ATTRIBUTES __global__
#include <cub/cub.cuh>
#include <thrust/copy.h>
#include <thrust/execution_policy.h>
#include <thrust/scan.h>
#include <thrust/transform.h>
#include <thrust/unique.h>

template <class T> struct Above {
  __host__ __device__ bool operator()(T value) const { return value > T(3); }
  __host__ __device__ bool operator()(T first, T second) const { return first > second; }
};

template <class T> void first_group(T *in, T *out, size_t n, void *space, size_t size) {
  cub::DeviceRadixSort::SortKeys(space, size, in, out, int(n));
  thrust::inclusive_scan(thrust::device, in, in + n, out);
}

template <class T> void second_group(T *in, T *out, size_t n, void *space, size_t size) {
  cub::DeviceReduce::Max(space, size, in, out, int(n));
  thrust::copy_if(thrust::device, in, in + n, out, Above<T>());
}

template <class T> void third_group(T *in, T *out, size_t n, void *space, size_t size) {
  cub::DeviceMergeSort::SortKeys(space, size, in, int(n), Above<T>());
  thrust::unique_copy(thrust::device, in, in + n, out);
}

template <class T, class Operation> void apply(T *in, T *out, size_t n, Operation operation) {
  thrust::transform(thrust::device, in, in + n, out, operation);
}
