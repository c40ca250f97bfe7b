# With --icf=all, two identical kernels keep distinct handles, and each launch runs the correct kernel.
# Needs: cuda
cat >k.cu <<'EOF'
KERNEL first(int *p) { *p = 1; }
KERNEL second(int *p) { *p = 1; }
int main() { first<<<1, 1>>>(nullptr); second<<<1, 1>>>(nullptr); }
EOF
print_main_source a >main.c
print_kernel_source a 1 >a.c
$CC $OMP_LTO -ffunction-sections -fdata-sections -c main.c a.c
for linker in gold lld mold; do
  $LINK_CC $OMP_LTO -fuse-ld=$linker -Wl,--icf=all main.o a.o -o p
  assert_stdout "1 1" ./p
  for gpu in hip cuda-lto; do
    use_gpu $gpu
    $COMPILE -ffunction-sections -fdata-sections k.cu
    $LINK -fuse-ld=$linker -Wl,--icf=all k.o -o p
    assert_stdout $'launch first\nlaunch second' grep launch <(./p)
  done
done
