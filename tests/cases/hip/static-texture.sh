# A static texture or surface reference is registered under a name that the code object exports.
cat >main.hip <<'EOF'
template <class T, int Dimensions, int Mode> struct __attribute__((device_builtin_texture_type)) texture { int fields[22]; };
template <class T, int Dimensions> struct __attribute__((device_builtin_surface_type)) surface { int fields[2]; };
static texture<float, 2, 0> image, unread;
static surface<void, 2> canvas;
static void *volatile bound[] = {&image, &canvas, &unread};
static __global__ void sample(int *p) { *p = *(volatile int *)&image + *(volatile int *)&canvas; }
int NAME() { sample<<<1, 1>>>((int *)bound[0]); return 0; }
EOF
for driver in hip bundle; do
  use_gpu $driver
  $COMPILE -DNAME=main main.hip
  for rdc_mode in auto on; do
    OFFLINK_RDC=$rdc_mode $LINK main.o -o p
    assert_file_contains 'texture _ZL5image ' <(./p)
    offlink extract p -o $driver-$rdc_mode
    assert_stdout 2 grep -cE 'GLOBAL .* (_ZL5image|_ZL6canvas)$' <(readelf -W --dyn-syms $driver-$rdc_mode/*)
  done
  # The runtime could not tell them apart.
  $COMPILE -DNAME=other main.hip -o other.o
  assert_fails_with 'duplicate device symbol' $LINK main.o other.o -Wl,-u,_Z5otherv -o p
done
