# HIP, CUDA and OpenMP links of clang 21 match its stock links.
# Needs: clang21 cuda
use_conda_clang 21
bash "$SUPPORT/clang-release.sh" 21
