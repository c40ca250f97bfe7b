# After the ptxas that a wrapper script runs has changed, a warm link produces the same output as a cold link.
# Needs: cuda
mkdir -p cuda/bin
for entry in "$CUDA_PATH"/*; do
  [ "${entry##*/}" = bin ] || ln -s "$entry" cuda
done
ln -s "$CUDA_PATH"/bin/* cuda/bin
rm cuda/bin/ptxas
printf '#!/bin/sh\nexec "%s/current-ptxas" "$@"\n' "$PWD" >cuda/bin/ptxas
install_ptxas() {
  printf '#!/bin/sh\nexec "%s/bin/ptxas" "$@" %s\n' "$CUDA_PATH" "$1" >current-ptxas
  chmod +x current-ptxas cuda/bin/ptxas
}
export PATH=$PWD/cuda/bin:$PATH
printf '#include "gpu.h"\nKERNEL k(float *p) { p[0] = p[1] * p[2] + p[3]; }\nint main() { k<<<1, 1>>>(nullptr); }\n' >k.cu
$CC -c -DRUNTIME=cuda "$SUPPORT/recording-runtime.c" -o runtime.o
install_ptxas ""
$CXX -O2 -w -fgpu-rdc --offload-new-driver -foffload-lto --offload-arch=sm_80 -nogpulib -nogpuinc --cuda-path="$CUDA_PATH" -c k.cu
link_program() { $LINK_CXX -O2 --offload-link --cuda-path="$PWD/cuda" k.o -Wl,runtime.o -o "$1"; }
link_program before
install_ptxas "-dlcm=cg"
link_program warm
clear_cache
link_program cold
if cmp -s before cold; then
  fail_test "the change has no effect"
fi
cmp warm cold || fail_test "the warm link is stale"
assert_link_statistics joined=0 link_program again

# This script expands a variable that the cache key cannot cover, so ptxas output is not cached. LLVM output still is.
printf '#!/bin/sh\nexec "%s/bin/ptxas" "$@" $EXTRA\n' "$CUDA_PATH" >current-ptxas
link_program plain
EXTRA=-dlcm=cg assert_link_statistics "compiled=0 joined=1" link_program warm
cmp warm cold
