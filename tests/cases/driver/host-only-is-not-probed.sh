# A host-only command runs the compiler once. A command that may involve device code first probes the compiler driver.
mkdir bin lib
printf '#!/bin/bash\necho run >>runs; exec %s "$@"\n' "$(command -v $CC)" >bin/clang
chmod +x bin/clang
count_compiler_runs() {
  : >runs
  offlink bin/clang "$@"
  wc -l <runs
}
echo 'int a(void); int main(void) { return a() != 11; }' >main.c
echo 'int a(void) { return 11; }' >host.c
print_kernel_source a 11 >a.c
$CC $OMP_LTO -c a.c
assert_stdout 1 count_compiler_runs -c main.c host.c
$AR rc lib/libhost.a host.o
$AR rc lib/libdevice.a a.o
assert_stdout 1 count_compiler_runs -O2 main.o -Llib -lhost -lm -o p
./p
assert_stdout 2 count_compiler_runs main.c host.o -o p

runtime_flags="-L/usr/lib/llvm-22/lib -lomp -lomptarget"
for library_flags in '-Llib -ldevice' -Wl,-Llib,-ldevice '-Xlinker lib/libdevice.a'; do
  assert_link_statistics kernels=1 offlink bin/clang main.o $library_flags $runtime_flags -o p
  ./p
done
LIBRARY_PATH=lib assert_link_statistics kernels=1 offlink bin/clang main.o -ldevice $runtime_flags -o p

# offlink sets malloc tunables for the compiler, and the user's GLIBC_TUNABLES take precedence.
# shellcheck disable=SC2016
printf '#!/bin/bash\necho "${GLIBC_TUNABLES##*:}"\n' >bin/clang
GLIBC_TUNABLES=glibc.malloc.top_pad=0 assert_stdout glibc.malloc.top_pad=0 offlink bin/clang main.o host.o

# offlink's allocator must not disable transparent huge pages, because child processes inherit that setting.
printf '#!/bin/bash\ngrep THP_enabled /proc/self/status\n' >bin/clang
assert_stdout "$(bin/clang)" offlink bin/clang main.o host.o
