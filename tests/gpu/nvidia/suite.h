/* Each program of the suite prints one line per incorrect result, followed by its kernel time. */
#include <stdio.h>
#include <time.h>

static int failures;

#define EXPECT(actual, expected) \
  do { \
    long actual_ = (actual), expected_ = (expected); \
    if (actual_ != expected_) failures++, printf("wrong: %s is %ld, not %ld\n", #actual, actual_, expected_); \
  } while (0)

/* Prints the minimum time of 20 runs of a statement that launches a kernel and synchronizes. */
#define TIME(...) \
  do { \
    double best_ = 1e9; \
    for (int round_ = 0; round_ < 20; round_++) { \
      struct timespec start_, end_; \
      clock_gettime(CLOCK_MONOTONIC, &start_); \
      __VA_ARGS__; \
      clock_gettime(CLOCK_MONOTONIC, &end_); \
      double time_ = (end_.tv_sec - start_.tv_sec) * 1e3 + (end_.tv_nsec - start_.tv_nsec) / 1e6; \
      if (time_ < best_) best_ = time_; \
    } \
    printf("kernel_ms %.3f\n", best_); \
  } while (0)
