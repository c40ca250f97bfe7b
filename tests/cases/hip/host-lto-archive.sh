# Objects that were compiled with -flto link when the device callee is in an archive, under both drivers.
for options in hip bundle "bundle --offload-compress"; do
  read -r driver compression <<<"$options"
  use_gpu "$driver"
  COMPILE+=" -flto $compression"
  compile_gpu_object main <<<'__device__ int scale(int); KERNEL apply(int *p) { *p = scale(*p); } int main() { apply<<<1, 1>>>(nullptr); }'
  compile_gpu_object scale <<<'__device__ int scale(int x) { return 5 * x; }'
  rm -f libscale.a
  $AR rc libscale.a scale.o
  $LINK -flto -fuse-ld=lld main.o -L. -lscale -o p
  assert_file_contains 'launch apply' <(./p)
done
