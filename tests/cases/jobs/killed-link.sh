# After SIGKILL at any point in a link, the output is complete or absent, and the next link is correct.
use_gpu hip
for version in 1 2; do
  for n in 1 2 3; do
    echo "KERNEL k$n(int *p) { *p = $n * $version; }"
  done | compile_gpu_object $version
done
# Run the linker wrapper command without the compiler driver, so that more signals arrive while offlink is running.
read -ra wrapper_command <<<"$($STOCK -shared 1.o -o libk.so -### 2>&1 | tail -1 | tr -d '"')"
link_command=(offlink "${wrapper_command[@]/#1.o/k.o}")
for version in 1 2; do
  cp $version.o k.o
  clear_cache
  start_time=$EPOCHREALTIME
  "${link_command[@]}"
  cp libk.so $version.so
done
link_duration_us=$((${EPOCHREALTIME/./} - ${start_time/./}))

RANDOM=1
for iteration in {1..96}; do
  version=$((iteration % 2 + 1))
  cp $version.o k.o
  ((iteration % 4)) || clear_cache
  setsid "${link_command[@]}" 2>/dev/null &
  sleep "$((RANDOM * link_duration_us / 32768 / (iteration % 4 ? 2 : 1)))e-6"
  # Kill the process group in two of three iterations, and only offlink in the third.
  kill -9 -- "$( ((iteration % 3)) && echo -)$!" 2>/dev/null || true
  wait $! 2>/dev/null || true
  [ ! -e libk.so ] || cmp -s libk.so 1.so || cmp libk.so 2.so
  "${link_command[@]}"
  cmp libk.so $version.so
done
[ "$(find . -name '.offlink-*' | wc -l)" -le 1 ]
