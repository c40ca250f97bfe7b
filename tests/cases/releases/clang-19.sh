# HIP, CUDA and OpenMP links of clang 19 match its stock links.
# Needs: cuda openmp19
export LIBRARY_PATH=$TOOLCHAINS/openmp19/usr/lib/llvm-19/lib
LD_LIBRARY_PATH=$LIBRARY_PATH bash "$SUPPORT/clang-release.sh" 19
