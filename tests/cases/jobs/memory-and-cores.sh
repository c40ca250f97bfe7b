# Concurrent links respect the memory and core limits, and a killed job is retried with no other job running.
for n in 1 2 3 4; do
  echo "KERNEL k$n(int *p) { *p = $n; }" >k$n.hip
done
use_gpu hip
$COMPILE -fPIC ./*.hip
# shellcheck disable=SC2016
replace_tool ld.lld 'touch running/$$; ls running | wc -l >>counts; sleep 0.1; rm running/$$
  if rmdir kill-once 2>/dev/null || [ -e always ]; then kill -9 $$; fi; exec /usr/lib/llvm-22/bin/ld.lld "$@"'
mkdir running
export OFFLINK_LIBLLVM=0
link_library() { OFFLINK_CACHE_DIR=$(mktemp -d) "${@:2}" ${LINK/clang++-22/toolchain/bin/clang} -shared k?.o -o "lib$1.so"; }
pop_max_job_count() {
  sort -n counts | tail -1 && rm counts
}
run_concurrent_links() {
  local link_pids=()
  for n in $(seq "$1"); do
    link_library "$n" "${@:2}" &
    link_pids+=($!)
  done
  for pid in "${link_pids[@]}"; do
    wait "$pid"
  done
}

OFFLINK_JOBS=4 OFFLINK_MEMORY=250M run_concurrent_links 2
assert_stdout 2 pop_max_job_count
OFFLINK_JOBS=4 OFFLINK_MEMORY=1M run_concurrent_links 2
assert_stdout 1 pop_max_job_count
# Each of the four links has one implicit job slot, and at most one can acquire the second core.
run_concurrent_links 4 taskset -c 0,1
[ "$(pop_max_job_count)" -le 5 ]

# Links share their limits without a usable XDG_RUNTIME_DIR too. They have their own /dev/shm and /run.
declare -f link_library run_concurrent_links >functions.sh
LINK=$LINK XDG_RUNTIME_DIR=$PWD/removed OFFLINK_JOBS=4 OFFLINK_MEMORY=1M unshare --map-root-user --mount bash -ec \
  'mount -t tmpfs none /dev/shm; mount -t tmpfs none /run; . functions.sh; run_concurrent_links 2'
assert_stdout 1 pop_max_job_count

mkdir kill-once
link_library killed
cmp libkilled.so lib1.so
[ ! -e kill-once ]
touch always
assert_fails_with 'killed by SIGKILL even when it ran alone' link_library failed
