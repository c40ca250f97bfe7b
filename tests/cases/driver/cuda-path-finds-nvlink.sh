# A CUDA device link finds its tools through --cuda-path when the toolkit is not on PATH.
# Needs: cuda
echo 'KERNEL k(int *p) { *p = 1; }' >k.cu
original_path=$PATH
for gpu in cuda cuda-lto; do
  use_gpu $gpu
  $COMPILE -fPIC k.cu
  PATH=$original_path $LINK -shared k.o -o libk.so
  assert_stdout k list_kernels libk.so
done
