# Sixteen concurrent links that share a cache produce correct output while the cache is pruned repeatedly.
use_gpu hip
for version in 0 1; do
  for n in {1..6}; do
    echo "KERNEL k$n(int *p) { *p = $n + $version * 3; }"
  done | compile_gpu_object $version
  $LINK -shared $version.o -o good$version.so
done
clear_cache
until [ -e finished ]; do
  offlink cache prune --size $((RANDOM % 20))K && sleep 0.05
done >pruned &
link_pids=()
for n in {1..16}; do
  $LINK -shared $((n % 2)).o -o "$n.so" &
  link_pids+=($!)
done
for pid in "${link_pids[@]}"; do
  wait "$pid"
done
touch finished
wait
for n in {1..16}; do
  cmp "$n.so" good$((n % 2)).so
done
grep -q 'removed [1-9]' pruned
