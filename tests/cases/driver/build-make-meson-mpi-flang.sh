# offlink links under parallel Make with ccache, under Meson, through an MPI compiler wrapper, and through Flang.
print_main_source a >main.c
print_kernel_source a 11 >a.c
assert_linked_by_offlink() {
  assert_stdout "1 11" "$1"
  assert_file_contains 'offlink, for' <(offlink inspect "$1")
}
export CCACHE_DIR=$PWD/ccache
cat >Makefile <<EOF
CC = ccache $CC
CFLAGS = $OMP_LTO
all: one two
one two: main.o a.o
	+offlink \$(CC) \$(CFLAGS) \$^ -o \$@
EOF
make -j4
assert_linked_by_offlink ./one
cmp one two
rm one ./*.o
assert_link_statistics compiled=0 make -j4

cat >meson.build <<'EOF'
project('example', 'c')
executable('app', 'main.c', link_with: static_library('a', 'a.c'))
EOF
CC=$CC CFLAGS="$OMP_LTO" LDFLAGS="$OMP_LTO -B$(offlink shim-dir)" meson setup with-shim >/dev/null
CC="offlink $CC" CFLAGS="$OMP_LTO" LDFLAGS="$OMP_LTO" meson setup with-launcher >/dev/null
for build_directory in with-shim with-launcher; do
  ninja -C $build_directory
  assert_linked_by_offlink $build_directory/app
done

printf '%s\n' '#include <mpi.h>' 'int was_started() { int flag; MPI_Initialized(&flag); return flag; }' >mpi.cpp
MPICH_CXX=$CXX offlink mpicxx.mpich $OMP_LTO mpi.cpp main.o a.o -o mpi
assert_linked_by_offlink ./mpi

printf '%s\n' 'integer :: r = 0, kept = 1' '!$omp target map(from: r) map(to: kept)' 'r = 11' 'kept = 2' '!$omp end target' \
  "print '(i0, 1x, i0)', kept, r" end >f.f90
# Flang's kernels call the GPU runtime's init and deinit functions. The CPU device does not define them, so the stock
# link also needs these stubs.
print_declare_target <<<'int __kmpc_target_init(void *a, void *b) { return -1; } void __kmpc_target_deinit(void) {}' >start.c
$CC $OMP -c start.c
flang-22 -O2 $OMP -c f.f90
offlink flang-22 $OMP f.o start.o -o flang
assert_linked_by_offlink ./flang
