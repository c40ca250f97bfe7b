/* Mock libcuda.so.1 for libgomp's nvptx plugin. It runs no kernel. It prints each launch and each
   copy into a device variable with its device symbol name, which shows how the host and device tables are paired.
   If PTX_DIR is set, it writes each PTX module to that directory. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NO_CONTEXT = 201, NOT_FOUND = 500 };
typedef struct { int count; char *ptx[4096]; } Module;
static struct { char *start; size_t size; char *variable; } blocks[1 << 16];
static int block_count, file_count;
static void *context;

#define SUCCEEDS(name) int name() { return 0; }
#define ALSO_V2(name) extern __typeof(name) name##_v2 __attribute__((alias(#name)));
#define SUCCEEDS_V2(name) SUCCEEDS(name) ALSO_V2(name)
SUCCEEDS(cuInit) SUCCEEDS(cuCtxSynchronize) SUCCEEDS(cuLinkDestroy) SUCCEEDS(cuModuleUnload) SUCCEEDS(cuModuleLoad)
SUCCEEDS(cuEventCreate) SUCCEEDS(cuEventElapsedTime) SUCCEEDS(cuEventQuery) SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventSynchronize) SUCCEEDS(cuMemcpy) SUCCEEDS(cuMemFreeHost) SUCCEEDS(cuStreamAddCallback)
SUCCEEDS(cuStreamCreate) SUCCEEDS(cuStreamQuery) SUCCEEDS(cuStreamSynchronize) SUCCEEDS(cuStreamWaitEvent)
SUCCEEDS_V2(cuCtxDestroy) SUCCEEDS_V2(cuCtxPopCurrent) SUCCEEDS_V2(cuCtxPushCurrent) SUCCEEDS_V2(cuDeviceTotalMem)
SUCCEEDS_V2(cuEventDestroy) SUCCEEDS_V2(cuMemAllocHost) SUCCEEDS_V2(cuMemcpyDtoDAsync) SUCCEEDS_V2(cuMemcpyDtoHAsync)
SUCCEEDS_V2(cuMemcpyHtoDAsync) SUCCEEDS_V2(cuMemGetInfo) SUCCEEDS_V2(cuMemHostGetDevicePointer)
SUCCEEDS_V2(cuStreamDestroy) SUCCEEDS_V2(cuMemFree) SUCCEEDS_V2(cuMemcpy2D) SUCCEEDS_V2(cuMemcpy2DUnaligned)
SUCCEEDS_V2(cuMemcpy3D) SUCCEEDS_V2(cuMemsetD8) SUCCEEDS(cuCtxSetLimit) SUCCEEDS(cuMemAllocManaged)
SUCCEEDS(cuPointerGetAttribute)

int cuDriverGetVersion(int *version) { *version = 12000; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "recorder"); return 0; }
int cuCtxGetDevice(int *device) { *device = 0; return context ? 0 : NO_CONTEXT; }
int cuCtxGetCurrent(void **out) { *out = context; return 0; }
int cuCtxCreate(void **out, int flags, int device) { *out = context = &context; return 0; }
int cuFuncGetAttribute(int *value, int attribute, void *kernel) { *value = attribute == 0 ? 1024 : 32; return 0; }
int cuMemHostAlloc(void **out, size_t size, int flags) { *out = calloc(1, size); return 0; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  switch (attribute) {
  case 1: *value = 1024; break;            /* threads per block */
  case 10: *value = 32; break;             /* warp size */
  case 12: case 82: *value = 65536; break; /* registers */
  case 39: *value = 2048; break;           /* threads per multiprocessor */
  default: *value = 1;
  }
  return 0;
}

int cuLinkCreate(int options, void *keys, void *values, Module **out) { *out = calloc(1, sizeof **out); return 0; }
int cuLinkComplete(Module *module, void **image, size_t *size) { *image = module; return 0; }
int cuModuleLoadData(void **module, void *image) { *module = image; return 0; }

int cuLinkAddData(Module *module, int type, char *ptx, size_t size) {
  if (size != strlen(ptx) + 1) abort();
  module->ptx[module->count++] = ptx;
  if (getenv("PTX_DIR")) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%d.ptx", getenv("PTX_DIR"), file_count++);
    FILE *file = fopen(path, "w");
    fputs(ptx, file);
    fclose(file);
  }
  return 0;
}

int cuModuleGetFunction(char **kernel, Module *module, char *name) {
  char entry[4096], function[4096];
  int definitions = 0;
  snprintf(entry, sizeof entry, ".entry %s ", name);
  snprintf(function, sizeof function, ".visible .func %s ", name);
  for (int i = 0; i < module->count; i++) definitions += strstr(module->ptx[i], entry) || strstr(module->ptx[i], function);
  *kernel = name;
  return definitions == 1 ? 0 : NOT_FOUND;
}

int cuMemAlloc(void **address, size_t size) {
  *address = blocks[block_count].start = calloc(1, size + 1);
  blocks[block_count++].size = size;
  return 0;
}

int cuMemGetAddressRange(char **start, size_t *size, char *address) {
  for (int i = block_count; i--;)
    if (address >= blocks[i].start && address <= blocks[i].start + blocks[i].size) {
      *start = blocks[i].start;
      *size = blocks[i].size;
      return 0;
    }
  return NOT_FOUND;
}

/* Finds a line such as `.visible .global .align 4 .u32 name[2]`. Only weak definitions may be duplicated. */
int cuModuleGetGlobal(void **address, size_t *size, Module *module, char *name) {
  char pattern[4096], *variable = NULL;
  size_t bytes;
  snprintf(pattern, sizeof pattern, " %s[", name);
  for (int i = 0; i < module->count; i++)
    for (char *at = module->ptx[i]; (at = strstr(at, pattern)); at++) {
      char *line = at, *type = at;
      while (line[-1] != '\n') line--;
      if (!memmem(line, at - line, ".align", 6) || !strncmp(line, ".extern", 7)) continue;
      if (variable && strncmp(line, ".weak", 5)) return NOT_FOUND;
      while (*--type != '.') {}
      bytes = atoi(type + 2) / 8 * atol(at + strlen(pattern));
      char *end = at + strlen(pattern) + strcspn(at + strlen(pattern), "{;");
      asprintf(&variable, "%s=%ld", name, *end == '{' ? atol(end + 1) : 0);
    }
  if (!variable) return NOT_FOUND;
  if (size) *size = bytes;
  blocks[block_count].variable = variable;
  return cuMemAlloc(address, bytes);
}

/* Prints the variable with its initial value, which distinguishes static variables with the same name. */
int cuMemcpyHtoD(char *to, void *from, size_t size) {
  for (int i = 0; i < block_count; i++)
    if (blocks[i].variable && blocks[i].start == to) printf("update %s\n", blocks[i].variable);
  memcpy(to, from, size);
  return 0;
}
int cuMemcpyDtoH(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }

int cuLaunchKernel(char *kernel, int gangs, int y, int z, int vector, int workers) {
  printf("launch %s %d %d %d\n", kernel, gangs, workers, vector);
  return 0;
}

ALSO_V2(cuCtxCreate) ALSO_V2(cuLinkCreate) ALSO_V2(cuLinkAddData) ALSO_V2(cuMemAlloc) ALSO_V2(cuMemGetAddressRange)
ALSO_V2(cuModuleGetGlobal) ALSO_V2(cuMemcpyHtoD) ALSO_V2(cuMemcpyDtoH)
