// A library's worth of rocPRIM algorithms, for one element type T.
#include <rocprim/rocprim.hpp>

template <class T> struct Above {
  __host__ __device__ bool operator()(T value) const { return value > T(3); }
};

template <class T> void first_group(T *in, T *out, size_t n, void *space, size_t size) {
  rocprim::radix_sort_keys(space, size, in, out, n);
  rocprim::inclusive_scan(space, size, in, out, n, rocprim::plus<T>());
}

template <class T> void second_group(T *in, T *out, size_t n, void *space, size_t size) {
  rocprim::reduce(space, size, in, out, n, rocprim::maximum<T>());
  rocprim::select(space, size, in, out, (unsigned *)space, n, Above<T>());
}

template <class T> void third_group(T *in, T *out, size_t n, void *space, size_t size) {
  rocprim::merge_sort(space, size, in, out, n);
  rocprim::unique(space, size, in, out, (unsigned *)space, n);
}

template <class T, class Operation> void apply(T *in, T *out, size_t n, Operation operation) {
  rocprim::transform(in, out, n, operation);
}
