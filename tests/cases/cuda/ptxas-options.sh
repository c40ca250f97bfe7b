# The link's options for ptxas reach it, in units and for the whole program, and a cache hit shows its report again.
# Needs: cuda
use_gpu cuda-lto
compile_gpu_object k <<'EOF'
KERNEL wide(volatile float *p) {
  float values[60];
#pragma unroll
  for (int i = 0; i < 60; i++) values[i] = p[i];
#pragma unroll
  for (int i = 0; i < 60; i++) p[i] = values[59 - i];
}
int main() { wide<<<1, 1>>>(nullptr); }
EOF
count_registers() { cuobjdump -res-usage p | sed -nE 's/.*REG:([0-9]+).*/\1/p'; }
$LINK k.o -o p
(($(count_registers) > 32))
for rdc_mode in auto on; do
  export OFFLINK_RDC=$rdc_mode
  for option in "-Xcuda-ptxas --maxrregcount=32" "-Xoffload-linker --maxrregcount=32" \
    "-Xoffload-linker -maxrregcount -Xoffload-linker 32" "-Xoffload-linker -Xptxas=--maxrregcount=32"; do
    $LINK $option k.o -o p 2>err
    assert_stdout "" cat err
    assert_stdout 32 count_registers
  done
  for option in "-Xcuda-ptxas -v" "-Xoffload-linker -v"; do
    for image_count in 1 0; do
      assert_link_statistics joined=$image_count $LINK $option k.o -o p
      assert_file_contains 'Function properties for wide' stats
      assert_file_contains 'spill stores' stats
    done
  done
done
