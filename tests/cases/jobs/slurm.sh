# Slurm tasks run a link's jobs without changing its output, even if they fail, are cancelled or hang.
# Needs: slurm
cat >inside.sh <<'END'
. "$SUPPORT/common.sh"
. "$SUPPORT/slurm.sh"
for n in {1..8}; do echo "KERNEL k$n(int *p) { *p = $n; }"; done >k.hip
use_gpu hip
$COMPILE -fPIC k.hip
# Local jobs block until a Slurm task has run the compiler. The task then sources the file `task`.
replace_tool ld.lld 'if [ -n "${SLURM_STEP_ID-}" ]; then echo $SLURM_JOB_ID >>helped; . ./task
  elif [ -e task ]; then until [ -e helped ]; do sleep 0.1; done; sleep 0.1; fi; exec /usr/lib/llvm-22/bin/ld.lld "$@"'
link_command="${LINK/clang++-22/toolchain/bin/clang} -shared k.o -o libk.so"
export OFFLINK_LIBLLVM=0 OFFLINK_JOBS=1
$link_command
mv libk.so local.so
export OFFLINK_EXECUTOR=slurm OFFLINK_SLURM_TASKS=2 OFFLINK_SLURM_CORES=2 OFFLINK_SLURM_PARTITION=p

wait_for_empty_queue() { for _ in {1..100}; do [ -n "$(squeue -h -t running,pending)" ] || return 0; sleep 0.1; done; fail_test "the Slurm queue is not empty after 10 s"; }
assert_relink_is_identical() {
  rm -f helped
  clear_cache
  OFFLINK_STATS=1 "$@" $link_command 2>stats || fail_test "$(cat stats)"
  cmp libk.so local.so
  wait_for_empty_queue
}
OFFLINK_SLURM_DELAY=600 assert_relink_is_identical
assert_file_excludes offlink <(squeue -h -t all)

export OFFLINK_SLURM_DELAY=0
OFFLINK_SLURM_PARTITION=none assert_relink_is_identical
echo : >task
assert_relink_is_identical
grep -q 'elsewhere=[1-9]' stats
assert_file_contains "were done by Slurm's tasks" <(offlink explain libk.so)
assert_relink_is_identical env -u OFFLINK_SLURM_TASKS -u OFFLINK_SLURM_CORES salloc -Q -N2 -J mine
grep -q 'elsewhere=[1-9]' stats
assert_stdout mine squeue -h -t all -j "$(head -1 helped)" -o %j

# The allocation is for tasks of one core, and offlink's task has both cores of its node.
echo 'echo "${SLURM_CPUS_PER_TASK:-$SLURM_CPUS_ON_NODE}" >cores' >task
assert_relink_is_identical env -u OFFLINK_SLURM_TASKS -u OFFLINK_SLURM_CORES salloc -Q -N2 -n4 -c1
assert_stdout 2 cat cores

echo 'scancel $SLURM_JOB_ID; sleep 60' >task
assert_relink_is_identical
echo 'echo junk >"${@: -1}"; exit 1' >task
assert_relink_is_identical

# Both SIGINT and SIGKILL end the Slurm job.
echo 'sleep 60' >task
for signal in INT KILL; do
  rm -f helped
  clear_cache
  env --default-signal $link_command &
  until [ -e helped ]; do sleep 0.1; done
  kill -$signal $!
  wait $! || true
  wait_for_empty_queue
done

# Simulate an unresponsive node, whose job claims receive no more heartbeats.
echo 'kill -STOP $PPID $(cat cluster/$SLURMD_NODENAME.pid); sleep 60' >task
wait_for_empty_queue() { :; }
assert_relink_is_identical
END
unshare --net --uts --pid --fork --kill-child --mount-proc bash inside.sh
