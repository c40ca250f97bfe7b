// Lets the ROCm 5.2 headers of Debian 12 compile under clang 22.
#define __AMDGCN_WAVEFRONT_SIZE 64
#define __llvm_amdgcn_rcp_f16(x) __builtin_amdgcn_rcph(x)
#define __llvm_amdgcn_rcp_2f16(x) (x)
#include <hip/hip_runtime.h>

extern "C" __device__ inline __attribute__((always_inline)) void
__atomic_work_item_fence(__cl_mem_fence_flags, __memory_order, __memory_scope scope) {
  if (scope == __memory_scope_work_group)
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
  else
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
}
