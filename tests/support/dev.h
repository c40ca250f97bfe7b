/* on_device() returns 1 only in the device image, so tests can detect host fallback. */
#pragma once
#ifdef __cplusplus
extern "C"
#endif
int printf(const char *, ...);
static inline int on_device(void) { return 0; }
#pragma omp begin declare variant match(device = {kind(nohost)})
static inline int on_device(void) { return 1; }
#pragma omp end declare variant
