# A saved link replays in another directory after its inputs are deleted, and produces identical output.
test_directory=$PWD
mkdir -p 'old/a dir' old/lib old/build saved
cd old/build
cp "$test_directory"/*.h .
print_main_source a >main.c
print_kernel_source a 11 >a.c
$CC $OMP_LTO -fPIC -c main.c a.c
mv main.o '../a dir'
$AR rcT ../lib/libk.a a.o
echo '{ local: *; };' >../exports.map
echo "'../a dir/main.o'" >inputs
export OFFLINK_SAVE_LINK=$test_directory/saved
$CC -B"$(offlink shim-dir)" $OMP_LTO @inputs -L "$test_directory/old/lib" -lk -Wl,--version-script="$test_directory/old/exports.map" -o "$test_directory/old/openmp"
printf '%s\n' 'int main(void) {' '#pragma omp target' ';}' >g.c
offlink gcc -fopenmp g.c -o ../gcc
use_gpu bundle
echo 'KERNEL k() {} int main() { k<<<1, 1>>>(); }' >k.hip
$COMPILE k.hip
$AR rc ../lib/libhip.a k.o
$LINK -L../lib -lhip -o ../hip
# A failed link is also saved.
assert_fails_with undefined $LINK_CC $OMP_LTO @inputs -o ../failing
unset OFFLINK_SAVE_LINK
cd "$test_directory"
mv old/{openmp,gcc,hip} .
rm -r old
clear_cache

for name in openmp gcc hip; do
  offlink replay saved/$name.tar.zst -o new >shown
  [ ! -e "new/root/$test_directory/old/$name" ]
  offlink replay saved/$name.tar.zst -o new --run
  offlink diff $name "new/root/$test_directory/old/$name"
done
cmp openmp "new/root/$test_directory/old/openmp"
assert_fails_with "undefined reference to \`a'" offlink replay saved/failing.tar.zst -o new --run
[ ! -e old ]

# Version 1 of the saved link format, as released.
mkdir -p v1/root/work
echo 'int main(void) { return 0; }' | $CC -x c -c - -o v1/root/work/m.o
printf '"%s"\n' offlink-saved-link-1 /work OFFLINK_RDC=off -- $CC '<root>/work/m.o' -o p >v1/link
tar -C v1 --zstd -cf v1.tar.zst link root
offlink replay v1.tar.zst -o first --run
first/root/work/p
sed -i s/link-1/link-9/ v1/link
tar -C v1 --zstd -cf v9.tar.zst link root
assert_fails_with 'upgrade offlink' offlink replay v9.tar.zst -o ninth
ln -s /etc v1/root/escape
tar -C v1 --zstd -cf bad.tar.zst link root
assert_fails_with 'unexpected archive member' offlink replay bad.tar.zst -o bad
