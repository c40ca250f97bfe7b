# With `offlink ccache COMPILER`, every rebuild of a HIP file without -fgpu-rdc succeeds and contains the new kernel.
export CCACHE_DIR=$PWD/ccache
cat >Makefile <<'END'
k.o: k.hip
	$(CXX) -O2 -x hip --offload-new-driver --offload-arch=gfx90a -nogpuinc -nogpulib -c k.hip -o k.o
END
# The third build has unchanged source, so it is a ccache hit.
for version in 1 2 2; do
  {
    cat gpu.h
    echo "extern \"C\" __attribute__((global)) void version$version(int *p) { *p = 1; }"
  } >k.hip
  sleep 1
  # On failure, record the version and rerun make, to check that the retry does not leave a stale object.
  make -s CXX="offlink ccache $CXX" || {
    failed_version=$version
    make CXX="offlink ccache $CXX"
  }
  grep -qa "version$version" k.o || fail_test "make succeeded, but k.o contains $(grep -oa 'version[0-9]' k.o | head -1), not version$version"
done
[ -z "${failed_version-}" ] || fail_test "build $failed_version failed"
assert_stdout 1 awk '/cache_hit/ { hits += $2 } END { print hits }' <(ccache --print-stats)

# Repeat with ccache masquerading as the compiler, then link through ccache.
mkdir masquerade
ln -s "$(command -v ccache)" masquerade/$CXX
for version in 3 4 4; do
  {
    cat gpu.h
    echo "KERNEL version$version(int *p) { *p = 1; }"
  } >k.hip
  make -B -s CXX="offlink $PWD/masquerade/$CXX"
  assert_file_contains "version$version" k.o
done
print_main_source >main.c
offlink ccache $CC $OMP_LTO -c main.c
assert_link_statistics kernels=1 offlink ccache $CC $OMP_LTO main.o -o p
assert_stdout 1 ./p
