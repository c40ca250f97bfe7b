# The link supports GCC 16's offload tables and options.
# Needs: debian-unstable cuda
run_in_root debian-unstable bash "$SUPPORT/gcc-release.sh" 16
