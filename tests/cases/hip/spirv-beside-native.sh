# The stock tools link amdgcnspirv, with a cache, while the native target stays with offlink.
for driver in hip bundle; do
  use_gpu $driver 22 gfx90a,amdgcnspirv
  COMPILE+=" -use-spirv-backend"
  compile_gpu_object main <<<'__device__ int scale(int); KERNEL apply(int *p) { *p = scale(*p); } int main() { apply<<<1, 1>>>(nullptr); }'
  compile_gpu_object scale <<<'__device__ int scale(int x) { return 5 * x; }'
  $STOCK -use-spirv-backend main.o scale.o -o stock
  assert_link_statistics "kernels=1 images=2 joined=2" $LINK -use-spirv-backend main.o scale.o -o p
  diff <(./stock) <(./p)
  assert_file_contains spirv64-amd-amdhsa--amdgcnspirv p
  offlink check --arch gfx1100 p
  assert_link_statistics joined=0 $LINK -use-spirv-backend main.o scale.o -o p
  $AR rc libscale.a scale.o
  $LINK -use-spirv-backend main.o libscale.a -o from-archive
  for program in stock p from-archive; do
    offlink extract $program -o $program-images
    cmp stock-images/*amdgcnspirv* $program-images/*amdgcnspirv*
  done
  rm -r ./*-images libscale.a

  use_gpu $driver 22 amdgcnspirv
  echo 'KERNEL alone(int *p) { *p = 1; } int main() { alone<<<1, 1>>>(nullptr); }' >alone.hip
  $LINK -use-spirv-backend -nogpuinc -include gpu.h alone.hip -o p
  assert_file_contains 'launch alone' <(./p)
  clear_cache
done
