# With `offlink ccache` or `offlink sccache`, their hit runs no compiler, and their miss uses offlink's cache.
# Needs: servers
use_compile hip
export CCACHE_DIR=$PWD/ccache SCCACHE_DIR=$PWD/sccache SCCACHE_SERVER_UDS=$PWD/socket
PATH=$PATH:$TOOLCHAINS/servers/bin
trap 'sccache --stop-server >/dev/null' EXIT
count_accelerated() { offlink stats --json | jq '[.commands[] | select(.outcome == "accelerated") | .count] | add'; }
for launcher in ccache sccache; do
  clear_cache
  for version in 1 2 1; do
    { print_large_kernel 'KERNEL a' "*p = $version;" && print_large_kernel 'KERNEL bb'; } >k.hip
    offlink $launcher $COMPILE k.hip -o k.o
  done
  assert_stdout 2 count_accelerated
  grep -q 'of which 2 were reused' <(offlink explain k.o)
  mv k.o cached.o
  $COMPILE k.hip -o k.o
  compare_kernels identical=2 k.o cached.o
done

# A prefix command of the user's own, such as distcc, stays.
CCACHE_PREFIX=env OFFLINK_STATS=1 offlink ccache $COMPILE -O1 k.hip 2>stats
assert_file_contains 'another launcher' stats
