# Options that only the language's settings carry to the code generator, such as contraction, reach each unit. Each
# release of clang is divided.
# Needs: cuda clang20 clang21
use_conda_clang 20
use_conda_clang 21
{ print_large_kernel 'KERNEL a' '*p = p[1] * p[2] + p[3];' && print_large_kernel 'KERNEL bb'; } >k.cpp
for variant in '22 hip -ffast-math' '22 cuda -ffp-contract=off' '19 hip' '19 cuda' '20 hip -ffp-contract=fast' '21 hip'; do
  CLANG_VERSION=${variant%% *} use_compile ${variant#* }
  compile_both kernels=2 k.cpp
  compare_kernels 'different=0 absent=0' stock.o k.o
done

# OpenMP's device jobs run as they are, beside the host's.
print_main_source >main.c
COMPILE="$CC $OMP_LTO -c"
compile_both compiled=0 main.c
$CC $OMP_LTO k.o -o program
assert_stdout 1 ./program
