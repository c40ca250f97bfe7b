# Without relocatable device code, each kernel is compiled once: across edits, and across the files that instantiate it.
# The object has stock's kernels and host code, and the stock toolchain links it.
# Needs: cuda
print_large_kernel 'template <int> __global__ void common' >common.h
print_source() {
  echo "// $1"
  echo '#include "common.h"'
  print_large_kernel 'KERNEL first' "*p = $2;"
  print_large_kernel 'KERNEL dynamic' 'extern __shared__ float s[]; s[THREAD] = *p; BARRIER(); *p = s[3];'
  echo 'int main() { first<<<1, 1>>>(nullptr); common<1><<<1, 1>>>(nullptr); }'
}
for language in hip cuda; do
  use_compile $language
  print_source comment 1 >k.cpp
  compile_both 'kernels=3' k.cpp
  [ "$(get_statistic compiled)" -ge 3 ]
  compare_kernels identical=3 stock.o k.o
  # This includes the shared memory that sm_90 reserves.
  assert_file_excludes 'changed.*dynamic' differences
  cmp <(objdump -dr stock.o | tail -n +3) <(objdump -dr k.o | tail -n +3)
  $STOCK stock.o -o stock
  $STOCK k.o -o program
  cmp <(./stock | grep -v 'bytes') <(./program | grep -v 'bytes')
  offlink check program

  cp k.o cold.o
  print_source 'another comment' 1 >k.cpp
  assert_link_statistics compiled=0 offlink $COMPILE k.cpp -o k.o
  cmp cold.o k.o
  print_source comment 2 >k.cpp
  compile_both compiled=1 k.cpp
  compare_kernels identical=3 stock.o k.o
  grep -q 'its own code changed .*first' <(offlink explain k.o)

  echo '#include "common.h"
void other() { common<1><<<1, 1>>>(nullptr); }' >other.cpp
  assert_link_statistics 'kernels=1' offlink $COMPILE other.cpp
  grep -qE '[12] units, of which [12] were reused' <(offlink explain other.o)
  assert_file_excludes 'no earlier build.*common' <(offlink explain other.o)
done
