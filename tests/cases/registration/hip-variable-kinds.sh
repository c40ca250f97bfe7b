# Managed, texture and surface variables are registered from the entry tables of both clang 19 and clang 22.
cat >k.hip <<'EOF'
template <class T, int Dimension> struct __attribute__((device_builtin_surface_type)) surface { int handle; };
template <class T, int Dimension, int Mode> struct __attribute__((device_builtin_texture_type)) texture { int handle; };
surface<void, 2> canvas;
texture<float, 3, 1> volume;
__managed__ int mv = 3;
KERNEL k(void **p) { p[0] = &canvas; p[1] = &volume; p[2] = &mv; }
int main() { k<<<1, 1>>>(nullptr); return mv - 3; }
EOF
use_gpu hip
$COMPILE k.hip
$STOCK k.o -o stock
./stock >stock.log
assert_file_contains "managed mv size=4 value=3 alignment=4" stock.log
assert_file_contains "texture volume dimension=3 normalized=1" stock.log
assert_file_contains "surface canvas dimension=2" stock.log
clang_22_link_command=$LINK
for version in 22 19; do
  use_gpu hip $version
  $COMPILE k.hip
  for link_command in "$LINK" "$clang_22_link_command"; do
    $link_command k.o -o ours
    ./ours | diff stock.log -
  done
done
