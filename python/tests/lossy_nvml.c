/* An NVML with one busy card of 250 W. Its counter loses the energy between two polls, of itself or
   of the instant power, that are less than half a second apart. */
#include <time.h>

typedef struct {
  unsigned fieldId, scopeId;
  long long timestamp, latencyUsec;
  int valueType, nvmlReturn;
  union { double d; unsigned ui; } value;
} FieldValue;

static double millijoules(void) {
  static double counted, last;
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  const double now = time.tv_sec + 1e-9 * time.tv_nsec;
  if (now - last > 0.5) counted += 250e3 * (now - last);
  last = now;
  return counted;
}

static char card;

int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = 1, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **gpu) { return *gpu = &card, 0; }
int nvmlDeviceGetHandleByPciBusId_v2(const char *address, void **gpu) { return *gpu = &card, 0; }
int nvmlDeviceGetEnforcedPowerLimit(void *gpu, unsigned *milliwatts) { return *milliwatts = 300000, 0; }
int nvmlDeviceGetUtilizationRates(void *gpu, unsigned *rates) { return rates[0] = rates[1] = 100, 0; }
int nvmlDeviceGetPowerUsage(void *gpu, unsigned *milliwatts) { return *milliwatts = 250000, 0; }
int nvmlDeviceGetTotalEnergyConsumption(void *gpu, unsigned long long *to) { return *to = millijoules(), 0; }

int nvmlDeviceGetFieldValues(void *gpu, int count, FieldValue *values) {
  millijoules();
  for (FieldValue *v = values; v < values + count; v++)
    v->valueType = 1, v->nvmlReturn = v->fieldId == 186 ? 0 : 3, v->value.ui = 260000;
  return 0;
}
