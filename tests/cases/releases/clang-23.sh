# HIP, CUDA and OpenMP links of clang 23 match its stock links. It links the objects of clang 19 and 22, and takes the
# `amdgpu` triples and --no-canonical-prefixes.
# Needs: debian-unstable cuda13
echo '__device__ int twice(int v) { return 2 * v; }' >twice.hip
for version in 19 22; do
  use_gpu hip $version
  $COMPILE twice.hip -o twice-$version.o
done
cat >inside.sh <<'END'
. "$SUPPORT/common.sh"
LD_LIBRARY_PATH=/usr/lib/llvm-23/lib bash "$SUPPORT/clang-release.sh" 23 cuda13
CC=clang-23
use_gpu hip 23
for triple in amdgpu-amd-amdhsa amdgpu9.0a-amd-amdhsa; do
  $COMPILE --offload-targets=$triple k.src twice.src
  $STOCK --offload-targets=$triple k.o twice.o -o stock
  for callee in twice.o twice-22.o; do
    assert_link_statistics "images=1 dead=1" $LINK --offload-targets=$triple k.o $callee -o p
    assert_file_contains 'launch k' <(./p)
    assert_file_contains hip-amdgcn-amd-amdhsa--gfx90a p
  done
  $LINK --offload-targets=$triple k.o twice.o -o p
  assert_file_contains '1 identical, 0 changed' <(offlink diff stock p)
done
${LINK/clang++-23//usr/lib/llvm-23/bin/clang++} -no-canonical-prefixes k.o twice.o -o p
$COMPILE -mcode-object-version=5 k.src
$LINK k.o twice-19.o -o p
assert_file_contains 'launch k' <(./p)
END
run_in_root debian-unstable bash inside.sh
assert_fails_with "main.o: clang 23 compiled it, and the OpenMP runtime of clang 22 cannot launch" $LINK_CC $OMP main.o a.o -o p
