# Small kernels from one file share codegen units. Their machine code matches the stock link's, and an edit
# recompiles only the adjacent kernels.
use_gpu hip
{
  echo '__device__ int total;'
  echo '__device__ __attribute__((noinline)) int helper(int v) { return v * total; }'
  for n in {1..60}; do
    case $((n % 3)) in
    0) body="total += p[THREAD] * $n;" ;;
    1) body="p[THREAD] = helper(p[$n]);" ;;
    2) body="__shared__ int own[$n]; own[THREAD] = *p; BARRIER(); *p = own[p[$n]];" ;;
    esac
    echo "static __global__ void k$n(int *p) { $body }"
  done
  echo "int main() { $(printf 'k%s<<<1, 1>>>(0); ' {1..60}) }"
} >k.cpp
$COMPILE k.cpp
$STOCK k.o -o stock
assert_link_statistics "kernels=60 dead=0" $LINK k.o -o ours
(($(get_statistic units) < 30)) || fail_test "the kernels did not share units: $(cat stats)"
compare_kernels identical=60 stock ours

sed -i 's/\* 30;/* 1030;/' k.cpp
$COMPILE k.cpp
assert_link_statistics kernels=60 $LINK k.o -o warm
(($(get_statistic compiled) <= 3)) || fail_test "the edit recompiled more than 3 units: $(cat stats)"
clear_cache
$LINK k.o -o cold
cmp warm cold
$STOCK k.o -o stock
compare_kernels identical=60 stock warm

# A new option renames every static kernel.
$COMPILE -DUNUSED k.cpp
assert_link_statistics compiled=0 $LINK k.o -o warm
