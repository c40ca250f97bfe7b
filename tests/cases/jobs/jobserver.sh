# Under make, a link runs no more jobs than it has jobserver tokens for, and releases every token.
for n in 1 2 3 4; do
  echo "KERNEL k$n(int *p) { *p = $n; }" >k$n.hip
done
use_gpu hip
$COMPILE -fPIC *.hip
# shellcheck disable=SC2016
replace_tool ld.lld 'touch running/$$; ls running | wc -l >>counts; sleep 0.2; rm running/$$; exec /usr/lib/llvm-22/bin/ld.lld "$@"'
mkdir running
cat >Makefile <<EOF
all: link busy
link:
	+OFFLINK_LIBLLVM=0 ${LINK/clang++-22/toolchain/bin/clang} -shared k?.o -o libk.so; touch done
busy:
	until [ -e done ]; do sleep 0.05; done
EOF
make -j2 2>err
assert_stdout 1 sort -u counts
assert_stdout "" cat err
assert_stdout "k1 k2 k3 k4" list_kernels libk.so

# A link terminated by SIGTERM also releases its token.
clear_cache
mkfifo tokens
exec 3<>tokens
printf + >&3
printf '#!/bin/bash\ntouch running/$$; exec sleep 60\n' >toolchain/bin/ld.lld
MAKEFLAGS='-j2 --jobserver-auth=fifo:tokens' OFFLINK_LIBLLVM=0 ${LINK/clang++-22/toolchain/bin/clang} -shared k?.o -o libk.so &
until (($(find running -type f | wc -l) >= ($(nproc) > 1) + 1)); do
  sleep 0.05
done
kill $!
wait $! || true
read -r -t 1 -n 1 -u 3
