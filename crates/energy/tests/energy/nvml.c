/* An NVML whose GPUs are files: FOLDER/N holds a GPU's millijoules, milliwatts, per cent of use and
   limit in milliwatts. A negative one is not supported. FOLDER/init holds what nvmlInit returns.
   FOLDER/disturbed gains a letter for each call that costs the counter energy on some cards. */
#include <stdint.h>
#include <stdio.h>

enum { SUCCESS, NOT_SUPPORTED = 3 };

static void disturb(char letter) {
  FILE *file = fopen(FOLDER "/disturbed", "a");
  fputc(letter, file);
  fclose(file);
}

static long long number(const char *name, int at) {
  char path[4096];
  long long value = -1;
  snprintf(path, sizeof path, "%s/%s", FOLDER, name);
  FILE *file = fopen(path, "r");
  if (!file) return -1;
  for (int i = 0; i <= at; i++)
    if (fscanf(file, "%lld", &value) != 1) value = -1;
  fclose(file);
  return value;
}

static long long of(void *gpu, int at) {
  char name[] = {(char)(uintptr_t)gpu, 0};
  return number(name, at);
}

static int give(long long value, unsigned *to) {
  *to = (unsigned)value;
  return value < 0 ? NOT_SUPPORTED : SUCCESS;
}

int nvmlInit_v2(void) { return number("init", 0) < 0 ? SUCCESS : (int)number("init", 0); }
int nvmlShutdown(void) { return SUCCESS; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **gpu) {
  *gpu = (void *)(uintptr_t)('0' + index);
  return SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count) {
  for (*count = 0; of((void *)(uintptr_t)('0' + *count), 3) >= 0;) ++*count;
  return SUCCESS;
}

int nvmlDeviceGetTotalEnergyConsumption(void *gpu, unsigned long long *millijoules) {
  disturb('e');
  *millijoules = (unsigned long long)of(gpu, 0);
  return of(gpu, 0) < 0 ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetEnforcedPowerLimit(void *gpu, unsigned *limit) { return give(of(gpu, 3), limit); }

int nvmlDeviceGetUtilizationRates(void *gpu, unsigned *rates) {
  rates[1] = 77;
  return give(of(gpu, 2), rates);
}

int nvmlDeviceGetPowerUsage(void *gpu, unsigned *milliwatts) { return give(of(gpu, 1), milliwatts); }

#ifndef OLD
int nvmlDeviceGetFieldValues(void *gpu, int count, void *values) {
  disturb('f');
  return NOT_SUPPORTED;
}
#endif
