# The link supports GCC 13's offload tables and options.
# Needs: gcc13 cuda
run_in_root gcc13 bash "$SUPPORT/gcc-release.sh" 13
