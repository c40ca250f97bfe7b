# OFFLINK_RDC=off allows launching a kernel from another file, because a launch is not a device symbol reference.
# Needs: cuda
echo 'KERNEL k() {}' >k.cu
echo 'KERNEL k(); int main() { k<<<1, 1>>>(); }' >main.cu
for gpu in hip cuda-lto; do
  use_gpu $gpu
  $COMPILE k.cu main.cu
  OFFLINK_RDC=off $LINK main.o k.o -o p
  assert_stdout "launch k" grep launch <(./p)
done
