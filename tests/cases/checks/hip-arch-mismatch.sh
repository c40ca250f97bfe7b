# A warning names an object that lacks one of the link's architectures, and lists the affected kernels.
echo 'KERNEL both(int *p) { *p = 1; }' >both.hip
echo 'KERNEL narrow(int *p) { *p = 1; }' >narrow.hip
for gpu in hip bundle; do
  use_gpu $gpu
  $COMPILE -fPIC narrow.hip
  use_gpu $gpu 22 gfx90a,gfx1030
  $COMPILE -fPIC both.hip
  $LINK -shared both.o narrow.o -o libk.so 2>err
  assert_stdout "offlink: warning: narrow.o has no code for gfx1030, where these cannot run: \`narrow\`" cat err
  assert_stdout $'gfx1030 both\ngfx90a both\ngfx90a narrow' "$KERNELS" list-kernels libk.so
done
