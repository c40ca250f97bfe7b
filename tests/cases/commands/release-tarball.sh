# The executable in the release tarball links as a launcher and through -B, and runs a program on the CPU device.
tar xf "$(OFFLINK=$(command -v offlink) "$SUPPORT/../../scripts/release" "$PWD")" --strip-components=1
PATH=$PWD/bin:/usr/bin:/bin
print_main_source >main.c
$LINK_CC $OMP_LTO main.c -o launched
assert_stdout 1 ./launched
gcc -fopenmp -fPIC -B"$(offlink shim-dir)" -Wl,--offlink-cpu "$SUPPORT"/../gpu/nvidia/openmp/features/*.c -o shimmed
LD_LIBRARY_PATH='' offlink run ./shimmed
assert_stdout "$PWD/bin/offlink" readlink "$(offlink shim-dir)/collect2"
assert_file_contains OFFLINK_CACHE_DIR <(man -M share/man offlink)
