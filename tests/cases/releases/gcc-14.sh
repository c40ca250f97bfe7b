# The link supports GCC 14's offload tables and options.
# Needs: gcc14 cuda
run_in_root gcc14 bash "$SUPPORT/gcc-release.sh" 14
