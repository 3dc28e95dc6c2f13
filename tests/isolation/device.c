// A plugin library of one execution provider, "Mock", which runs Neg and multiplies by its option "gain". The
// CPU faults on the addresses of its memory. Each copy to or from that adds T or F to the file "copies".

#include <fcntl.h>
#include <onnxruntime_c_api.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define NAME "MockExecutionProvider"
#define VENDOR 0xebb
#define API 23
#define ON_DEVICE ((uintptr_t)1 << 62)
#define TRY(call)               \
  do {                          \
    OrtStatus *status = (call); \
    if (status) return status;  \
  } while (0)

static const OrtApi *ort;
static const OrtEpApi *eps;
static OrtMemoryInfo *memory;

static bool is_on_device(const void *address) { return (uintptr_t)address & ON_DEVICE; }
static void *reach(const void *address) { return (void *)((uintptr_t)address & ~ON_DEVICE); }

static void *allocate(OrtAllocator *self, size_t size) {
  return (void *)((uintptr_t)aligned_alloc(256, size / 256 * 256 + 256) | ON_DEVICE);
}
static void release(OrtAllocator *self, void *block) { free(reach(block)); }
static const OrtMemoryInfo *memory_of(const OrtAllocator *self) { return memory; }
static OrtAllocator allocator = {
    .version = API, .Alloc = allocate, .Free = release, .Info = memory_of, .Reserve = allocate};

static bool can_copy(const OrtDataTransferImpl *self, const OrtMemoryDevice *from,
                     const OrtMemoryDevice *to) {
  const OrtMemoryDevice *own = eps->MemoryInfo_GetMemoryDevice(memory);
  return eps->MemoryDevice_AreEqual(from, own) || eps->MemoryDevice_AreEqual(to, own);
}

static OrtStatus *copy(OrtDataTransferImpl *self, const OrtValue **from, OrtValue **to,
                       OrtSyncStream **streams, size_t count) {
  for (size_t i = 0, size; i < count; i++) {
    const void *source;
    void *target;
    TRY(ort->GetTensorSizeInBytes(from[i], &size));
    TRY(ort->GetTensorData(from[i], &source));
    TRY(ort->GetTensorMutableData(to[i], &target));
    memcpy(reach(target), reach(source), size);
    const int copies = open("copies", O_WRONLY | O_CREAT | O_APPEND, 0644);
    if (write(copies, is_on_device(target) ? "T" : "F", 1) != 1) abort();
    close(copies);
  }
  return NULL;
}

static void keep_transfer(OrtDataTransferImpl *self) {}
static OrtDataTransferImpl transfer = {API, keep_transfer, can_copy, copy};

typedef struct provider {
  OrtEp ep;
  OrtNodeComputeInfo kernel;
  float gain;
} provider;

static OrtStatus *compute(OrtNodeComputeInfo *kernel, void *state, OrtKernelContext *context) {
  const provider *self = (const provider *)((char *)kernel - offsetof(provider, kernel));
  const OrtValue *input;
  OrtValue *output;
  const void *x;
  void *y;
  size_t size;
  TRY(ort->KernelContext_GetInput(context, 0, &input));
  TRY(ort->GetTensorSizeInBytes(input, &size));
  const int64_t count = size / sizeof(float);
  TRY(ort->KernelContext_GetOutput(context, 0, &count, 1, &output));
  TRY(ort->GetTensorData(input, &x));
  TRY(ort->GetTensorMutableData(output, &y));
  if (!is_on_device(x) || !is_on_device(y))
    return ort->CreateStatus(ORT_FAIL, "a tensor is not on the device");
  for (int64_t i = 0; i < count; i++) ((float *)reach(y))[i] = -self->gain * ((const float *)reach(x))[i];
  return NULL;
}

static OrtStatus *no_state(OrtNodeComputeInfo *kernel, OrtNodeComputeContext *context, void **state) {
  return *state = NULL;
}
static void keep_state(OrtNodeComputeInfo *kernel, void *state) {}
static const char *ep_name(const OrtEp *self) { return NAME; }

static OrtStatus *claim_nodes(OrtEp *self, const OrtGraph *graph, OrtEpGraphSupportInfo *claims) {
  const OrtNode *nodes[16];
  size_t count;
  TRY(ort->Graph_GetNumNodes(graph, &count));
  TRY(ort->Graph_GetNodes(graph, nodes, sizeof nodes / sizeof *nodes));
  for (size_t i = 0; i < count; i++) {
    const char *type;
    TRY(ort->Node_GetOperatorType(nodes[i], &type));
    if (strcmp(type, "Neg") == 0) TRY(eps->EpGraphSupportInfo_AddNodesToFuse(claims, &nodes[i], 1, NULL));
  }
  return NULL;
}

static OrtStatus *compile(OrtEp *self, const OrtGraph **graphs, const OrtNode **nodes, size_t count,
                          OrtNodeComputeInfo **kernels, OrtNode **contexts) {
  for (size_t i = 0; i < count; i++) kernels[i] = &((provider *)self)->kernel;
  return NULL;
}

static void keep_kernels(OrtEp *self, OrtNodeComputeInfo **kernels, size_t count) {}

static OrtStatus *create_ep(OrtEpFactory *self, const OrtHardwareDevice *const *devices,
                            const OrtKeyValuePairs *const *metadata, size_t count,
                            const OrtSessionOptions *options, const OrtLogger *logger, OrtEp **ep) {
  char gain[16] = "1";
  ort->ReleaseStatus(
      ort->GetSessionConfigEntry(options, "ep.mockexecutionprovider.gain", gain, &(size_t){sizeof gain}));
  if (atof(gain) == 0) return ort->CreateStatus(ORT_FAIL, "the device does not start");
  provider *made = malloc(sizeof *made);
  *made = (provider){
      {.ort_version_supported = API,
       .GetName = ep_name,
       .GetCapability = claim_nodes,
       .Compile = compile,
       .ReleaseNodeComputeInfos = keep_kernels},
      {API, no_state, compute, keep_state},
      atof(gain),
  };
  *ep = &made->ep;
  return NULL;
}

static OrtStatus *list_devices(OrtEpFactory *self, const OrtHardwareDevice *const *hardware, size_t count,
                               OrtEpDevice **devices, size_t room, size_t *listed) {
  *listed = 1;
  TRY(eps->CreateEpDevice(self, hardware[0], NULL, NULL, devices));
  return eps->EpDevice_AddAllocatorInfo(devices[0], memory);
}

static const char *name(const OrtEpFactory *self) { return NAME; }
static const char *version(const OrtEpFactory *self) { return "1.0.0"; }
static uint32_t vendor(const OrtEpFactory *self) { return VENDOR; }
static bool no(const OrtEpFactory *self) { return false; }
static void release_ep(OrtEpFactory *self, OrtEp *ep) { free(ep); }
static void keep_allocator(OrtEpFactory *self, OrtAllocator *given) {}

static OrtStatus *give_allocator(OrtEpFactory *self, const OrtMemoryInfo *info,
                                 const OrtKeyValuePairs *options, OrtAllocator **given) {
  *given = &allocator;
  return NULL;
}

static OrtStatus *give_transfer(OrtEpFactory *self, OrtDataTransferImpl **given) {
  *given = &transfer;
  return NULL;
}

static OrtEpFactory factory = {
    .ort_version_supported = API,
    .GetName = name,
    .GetVendor = name,
    .GetVendorId = vendor,
    .GetVersion = version,
    .GetSupportedDevices = list_devices,
    .CreateEp = create_ep,
    .ReleaseEp = release_ep,
    .CreateAllocator = give_allocator,
    .ReleaseAllocator = keep_allocator,
    .CreateDataTransfer = give_transfer,
    .IsStreamAware = no,
};

OrtStatus *CreateEpFactories(const char *registered, const OrtApiBase *base, const OrtLogger *logger,
                             OrtEpFactory **factories, size_t room, size_t *count) {
  ort = base->GetApi(API);
  eps = ort->GetEpApi();
  factories[0] = &factory;
  *count = 1;
  return ort->CreateMemoryInfo_V2("Mock", OrtMemoryInfoDeviceType_GPU, VENDOR, 0, OrtDeviceMemoryType_DEFAULT,
                                  0, OrtDeviceAllocator, &memory);
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *given) { return NULL; }
