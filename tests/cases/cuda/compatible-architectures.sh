# Code for an earlier or less specific architecture links into an image that can run it, unless exact code replaces it.
# Needs: cuda
list_architectures() { offlink inspect --json "$1" | jq -r '[.files[0].images[].architecture] | sort | join(" ")'; }
for mode in cuda cuda-lto; do
  for pair in "sm_80 sm_86" "sm_90 sm_90a"; do
    read -r earlier later <<<"$pair"
    use_gpu $mode 22 "$earlier"
    compile_gpu_object scale <<<'__device__ int scale(int x) { return 5 * x; }'
    compile_gpu_object caller <<<'__device__ int scale(int); KERNEL apply(int *p) { *p = scale(*p); } int main() { apply<<<1, 1>>>(nullptr); }'
    use_gpu $mode 22 "$later"
    $COMPILE source.hip -o main.o
    compile_gpu_object exact <<<'__device__ int scale(int x) { return 6 * x; }'
    rm -f libscale.a
    ar rc libscale.a scale.o
    for inputs in "main.o scale.o" "main.o libscale.a" "--offload-arch=$later caller.o exact.o" "main.o scale.o exact.o -Wl,-z,muldefs"; do
      $LINK -Qunused-arguments $inputs -o p 2>err
      assert_stdout "" cat err
      assert_file_contains 'launch apply' <(./p)
      assert_stdout "$later" list_architectures p
    done
  done
done
use_gpu cuda 22 sm_80
compile_gpu_object scale <<<'__device__ int scale(int x) { return 5 * x; }'
assert_fails_with 'it is defined in scale.o, but only for sm_80' $LINK main.o scale.o -o p
