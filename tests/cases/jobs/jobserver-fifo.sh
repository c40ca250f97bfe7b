# A link takes tokens from the fifo jobserver of make 4.4, also through Ninja 1.13, and its rule needs no `+`.
# Needs: build-tools
PATH=$TOOLCHAINS/build-tools/bin:$PATH
for n in 1 2 3 4; do
  echo "KERNEL k$n(int *p) { *p = $n; }" >k$n.hip
done
use_gpu hip
$COMPILE -fPIC ./*.hip
# shellcheck disable=SC2016
replace_tool ld.lld 'touch running/$$; ls running | wc -l >>counts; sleep 0.3; rm running/$$; exec /usr/lib/llvm-22/bin/ld.lld "$@"'
mkdir running
link_command="OFFLINK_LIBLLVM=0 ${LINK/clang++-22/toolchain/bin/clang} -shared k1.o k2.o k3.o k4.o -o libk.so; touch finished"
printf 'rule link\n  command = %s\nbuild link: link\n' "$link_command" >build.ninja
cat >Makefile <<EOF
both-link: link busy
both-ninja: ninja busy
link:
	$link_command
ninja:
	ninja
busy:
	until [ -e finished ]; do sleep 0.05; done
EOF
# assert_max_job_count COUNT TARGET: make has two tokens, of which `busy` holds one.
assert_max_job_count() {
  rm -f counts finished
  make -j2 "$2" 2>err
  assert_stdout "" cat err
  assert_stdout "$1" tail -1 <(sort -n counts)
}
for target in link ninja; do
  assert_max_job_count 1 both-$target
  assert_max_job_count "$(($(nproc) > 1 ? 2 : 1))" $target
done
