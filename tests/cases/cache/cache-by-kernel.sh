# An edit recompiles only the kernels that depend on it, and a warm link produces the same bytes as a cold link.
# Needs: cuda
write_kernels() {
  echo "__device__ inline int blend(int v) { return v * $1; }" >blend.h
  {
    echo '#include "blend.h"'
    echo "$3"
    # COSTLY makes each kernel too large to share a codegen unit.
    echo '#include "costly.h"'
    for n in $(seq 70); do
      echo "static __global__ void k$n(int *p) { COSTLY p[THREAD] = [=] { return p[$n] + $( ((n == 9)) && echo $2 || echo $n); }()"
      if ((n % 10 == 0)); then
        echo '+ blend(*p); }'
      else
        echo '; }'
      fi
    done
    echo 'void run() {'
    for n in $(seq 70); do
      echo "k$n<<<1, 1>>>(nullptr);"
    done
    echo '}'
  } >k.cu
}
echo 'void run(); int main() { run(); }' >main.cpp
$CXX -c main.cpp
echo 'void run(); KERNEL extra(int *p) { *p = 5; } int main() { run(); extra<<<1, 1>>>(nullptr); }' >other.cu
for gpu in hip cuda-lto; do
  use_gpu $gpu
  write_kernels 3 9 ""
  $COMPILE k.cu other.cu
  assert_link_statistics kernels=70 $LINK main.o k.o -o p
  assert_link_statistics "compiled=0 joined=0" $LINK main.o k.o -o p
  write_kernels 3 1000 ""
  $COMPILE k.cu
  assert_link_statistics compiled=1 $LINK main.o k.o -o p
  write_kernels 7 1000 ""
  $COMPILE k.cu
  assert_link_statistics compiled=7 $LINK main.o k.o -o p
  # A new option renames every static kernel, and a kernel inserted before the others renumbers IR types.
  $COMPILE -DUNUSED k.cu
  assert_link_statistics compiled=0 $LINK main.o k.o -o p
  write_kernels 7 1000 'KERNEL above(float *p) { *p = [=] { return p[1]; }(); }'
  $COMPILE k.cu
  assert_link_statistics compiled=0 $LINK main.o k.o -o warm
  assert_link_statistics compiled=1 $LINK other.o k.o -o other
  clear_cache
  OFFLINK_JOBS=1 $LINK main.o k.o -o cold
  cmp warm cold
  clear_cache
  OFFLINK_JOBS=5 $LINK main.o k.o -o cold
  cmp warm cold
done
