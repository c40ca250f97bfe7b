# HIP, CUDA and OpenMP links of clang 20 match its stock links.
# Needs: clang20 cuda
use_conda_clang 20
bash "$SUPPORT/clang-release.sh" 20
