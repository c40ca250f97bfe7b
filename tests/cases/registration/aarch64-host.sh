# On an AArch64 host, the runtimes receive the same calls as on x86-64, and BTI and the non-executable stack are
# preserved.
# Needs: cuda
aarch64_flags="--target=aarch64-linux-gnu -mbranch-protection=standard"
run_under_qemu() { qemu-aarch64 -L /usr/aarch64-linux-gnu "$@"; }
cat >k.cu <<'EOF'
__device__ char big[70000];
__constant__ long cv = 2;
KERNEL k(int *p) { *p = big[*p] + cv; }
KERNEL dead() {}
static __global__ void local() {}
__attribute__((noinline)) static void helper() { local<<<1, 1>>>(); }
int main() { k<<<1, 1>>>(nullptr); helper(); }
EOF
for gpu in hip cuda-lto; do
  use_gpu $gpu
  $COMPILE -cuid=same k.cu
  $LINK k.o -o native
  ./native >native.log
  $CC $aarch64_flags -fPIC -c -DRUNTIME=${gpu%-lto} "$SUPPORT/recording-runtime.c" -o runtime.o
  $COMPILE $aarch64_flags -Qunused-arguments -fPIC -cuid=same k.cu
  for linker in bfd lld; do
    assert_link_statistics dead=1 $LINK $aarch64_flags -Qunused-arguments -nostdlib++ -fuse-ld=$linker -Wl,-z,text k.o -o p
    run_under_qemu ./p | diff native.log -
    readelf -lW p | grep -q 'GNU_STACK.* RW '
  done
  $LINK $aarch64_flags -Qunused-arguments -r k.o -o part.o
  readelf -n part.o | grep -q 'BTI, PAC'
done

# libomptarget is not installed for AArch64, so this mock prints the descriptor that it receives.
cat >runtime.c <<'EOF'
int printf(const char *, ...);
struct entry { long reserved; short version, kind; int flags; void *address; char *name; long size, data, second; };
struct descriptor { int count; struct { char *start, *end; } *images; struct entry *begin, *end; };
extern int level;
void __tgt_register_lib(struct descriptor *d) {
  printf("%d %.3s", d->count, d->images->start + 1);
  for (struct entry *e = d->begin; e < d->end; e++) printf(" %.5s:%ld:%d", e->name, e->size, e->address == &level);
}
void __tgt_unregister_lib(struct descriptor *d) { printf(" unregistered"); }
int __tgt_target_kernel(void) { return 0; }
EOF
{
  echo 'int level = 11;' | print_declare_target
  print_kernel_source a level
  echo 'int main(void) { a(); }'
} >main.c
aarch64_openmp_flags="$aarch64_flags -fopenmp -fopenmp-targets=aarch64-linux-gnu -foffload-lto -O2"
$CC $aarch64_flags -c runtime.c
$CC $aarch64_openmp_flags -c main.c
offlink $CC $aarch64_flags main.o runtime.o -o p
assert_stdout "1 ELF level:4:1 __omp:0:0 unregistered" run_under_qemu ./p
