// Stands in for CUDA's driver library, HIP, as much of NVML as lists a GPU, and NCCL with one rank. Its two
// GPUs, 0000:f0:00.0 and 0000:f1:00.0, keep their memory on the host. Variables, read at each call, choose
// how it behaves:
//
//   STAND_IN_ANY_GPU      there is a GPU at every address
//   STAND_IN_PEER_MEMORY  a NIC can register the memory by its address. Otherwise, as with a real GPU,
//                         neither the kernel nor the CPU can touch it
//   STAND_IN_NO_DMABUF    memory cannot be exported
//   STAND_IN_CORRUPT      a large copy into a GPU spoils its first byte
//   STAND_IN_FREE_BYTES   the free memory
//   STAND_IN_NO_CONTEXT   the status with which CUDA refuses a context
//   STAND_IN_NO_PEER      and peer access
//   STAND_IN_NCCL_FAILS   the warning with which an all-reduce fails, as a CUDA error

#include <sys/mman.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

// NOLINTBEGIN(readability-identifier-naming, concurrency-mt-unsafe): the vendors' names; one thread calls
namespace {

constexpr int kInvalidValue = 1;
constexpr int kOutOfMemory = 2;
constexpr int kNotSupported = 801;
constexpr std::array kAddresses{"0000:f0:00.0", "0000:f1:00.0"};

struct Allocation {
  char* address;
  char* storage;
  size_t bytes;
};

std::array<Allocation, 64> allocations;
std::array<char, 32> opened_gpu;

bool is_set(const char* name) { return getenv(name) != nullptr; }

size_t number_in(const char* name, size_t usual) {
  return is_set(name) ? strtoull(getenv(name), nullptr, 10) : usual;
}

size_t free_bytes() { return number_in("STAND_IN_FREE_BYTES", size_t{1} << 30); }
int status_in(const char* name) { return static_cast<int>(number_in(name, 0)); }

char* map(size_t bytes, int protection) {
  return static_cast<char*>(mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

Allocation* allocation_at(const void* address) {
  for (Allocation& one : allocations) {
    if (reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(one.address) < one.bytes)
      return &one;
  }
  return nullptr;
}

// Where the bytes of an address really are; null if they run past the end of a GPU's allocation.
char* storage_of(const void* address, size_t bytes) {
  const Allocation* one = allocation_at(address);
  if (one == nullptr) return static_cast<char*>(const_cast<void*>(address));
  const size_t offset = static_cast<const char*>(address) - one->address;
  return offset + bytes <= one->bytes ? one->storage + offset : nullptr;
}

int device_at(int* device, const char* pci) {
  snprintf(opened_gpu.data(), opened_gpu.size(), "%s", pci);
  *device = 0;
  if (is_set("STAND_IN_ANY_GPU")) return 0;
  for (*device = 0; *device < static_cast<int>(kAddresses.size()); ++*device) {
    if (strcmp(pci, kAddresses[*device]) == 0) return 0;
  }
  return kInvalidValue;
}

int memory_info(size_t* free, size_t* total) {
  *free = *total = free_bytes();
  return 0;
}

int allocate(void** memory, size_t bytes) {
  for (Allocation& one : allocations) {
    if (one.bytes != 0 || bytes > free_bytes()) continue;
    char* storage = map(bytes, PROT_READ | PROT_WRITE);
    one = {is_set("STAND_IN_PEER_MEMORY") ? storage : map(bytes, PROT_NONE), storage, bytes};
    *memory = one.address;
    return 0;
  }
  return kOutOfMemory;
}

int release(void* memory) {
  Allocation* one = allocation_at(memory);
  if (one == nullptr) return kInvalidValue;
  munmap(one->storage, one->bytes);
  if (one->address != one->storage) munmap(one->address, one->bytes);
  *one = {};
  return 0;
}

int allocate_pinned(void** memory, size_t bytes) {
  *memory = malloc(bytes);
  return *memory != nullptr ? 0 : kOutOfMemory;
}

int release_pinned(void* memory) {
  free(memory);
  return 0;
}

int copy(void* to, const void* from, size_t bytes) {
  char* sink = storage_of(to, bytes);
  const char* source = storage_of(from, bytes);
  if (sink == nullptr || source == nullptr) return kInvalidValue;
  memcpy(sink, source, bytes);
  if (bytes > 8 && allocation_at(to) != nullptr && is_set("STAND_IN_CORRUPT")) ++sink[0];
  return 0;
}

int fill(void* to, unsigned word, size_t words) {
  char* sink = storage_of(to, words * sizeof word);
  if (sink == nullptr) return kInvalidValue;
  for (size_t i = 0; i < words; ++i) memcpy(sink + (i * sizeof word), &word, sizeof word);
  return 0;
}

// The file tells ibverbs.cpp whose memory it is, and how it is mapped.
int export_memory(int* fd, const void* memory, size_t bytes, bool over_pcie = false) {
  if (is_set("STAND_IN_NO_DMABUF")) return kNotSupported;
  if (allocation_at(memory) == nullptr || storage_of(memory, bytes) == nullptr || bytes % 4096 != 0)
    return kInvalidValue;
  *fd = memfd_create("dmabuf", MFD_CLOEXEC);
  dprintf(*fd, "%s %s", opened_gpu.data(), over_pcie ? "pcie" : "default");
  return 0;
}

void log_warning(const char* text) {
  FILE* log = fopen(getenv("NCCL_DEBUG_FILE"), "ae");
  if (log == nullptr) return;
  fprintf(log, "host:1:1 [0] stand_in.cc:1 NCCL WARN %s\n", text);
  fclose(log);
}

const void* sent = nullptr;

template <typename T>
int answer(T* place, T value) {
  *place = value;
  return 0;
}

struct NcclId {
  std::array<char, 128> bytes;
};

struct NvmlPciInfo {
  std::array<char, 16> legacy_bus_id;
  std::array<unsigned, 5> numbers;
  std::array<char, 32> bus_id;
};

}  // namespace

extern "C" {

int cuInit(unsigned) { return 0; }
int cuGetErrorName(int, const char** name) { return answer(name, "STAND_IN_ERROR"); }
int cuDeviceGetByPCIBusId(int* device, const char* pci) { return device_at(device, pci); }
int cuDevicePrimaryCtxRetain(void** context, int) {
  *context = &allocations;
  return status_in("STAND_IN_NO_CONTEXT");
}
int cuCtxSetCurrent(void*) { return 0; }
int cuMemGetInfo_v2(size_t* free, size_t* total) { return memory_info(free, total); }
int cuMemAlloc_v2(void** memory, size_t bytes) { return allocate(memory, bytes); }
int cuMemFree_v2(void* memory) { return release(memory); }
int cuMemHostAlloc(void** memory, size_t bytes, unsigned) { return allocate_pinned(memory, bytes); }
int cuMemFreeHost(void* memory) { return release_pinned(memory); }
int cuMemcpyAsync(void* to, const void* from, size_t bytes, void*) { return copy(to, from, bytes); }
int cuMemsetD32Async(void* to, unsigned word, size_t words, void*) { return fill(to, word, words); }
int cuStreamCreate(void** stream, unsigned) { return answer<void*>(stream, nullptr); }
int cuStreamSynchronize(void*) { return 0; }
int cuStreamQuery(void*) { return 0; }
int cuDeviceCanAccessPeer(int* possible, int, int) { return answer(possible, 1); }
int cuCtxEnablePeerAccess(void*, unsigned) { return status_in("STAND_IN_NO_PEER"); }
int cuMemGetHandleForAddressRange(int* fd, void* memory, size_t bytes, int, uint64_t flags) {
  return export_memory(fd, memory, bytes, flags == 1);
}

int hipInit(unsigned) { return 0; }
const char* hipGetErrorName(int) { return "standInError"; }
int hipDeviceGetByPCIBusId(int* device, const char* pci) { return device_at(device, pci); }
int hipSetDevice(int) { return 0; }
int hipMemGetInfo(size_t* free, size_t* total) { return memory_info(free, total); }
int hipMalloc(void** memory, size_t bytes) { return allocate(memory, bytes); }
int hipFree(void* memory) { return release(memory); }
int hipHostMalloc(void** memory, size_t bytes, unsigned) { return allocate_pinned(memory, bytes); }
int hipHostFree(void* memory) { return release_pinned(memory); }
int hipMemcpyAsync(void* to, const void* from, size_t bytes, int, void*) { return copy(to, from, bytes); }
int hipMemsetD32Async(void* to, unsigned word, size_t words, void*) { return fill(to, word, words); }
int hipStreamCreateWithFlags(void** stream, unsigned) { return answer<void*>(stream, nullptr); }
int hipStreamSynchronize(void*) { return 0; }
int hipStreamQuery(void*) { return 0; }
int hipDeviceCanAccessPeer(int* possible, int, int) { return answer(possible, 1); }
int hipDeviceEnablePeerAccess(int, unsigned) { return 0; }
int hsa_amd_portable_export_dmabuf(const void* memory, size_t bytes, int* fd, uint64_t* offset) {
  *offset = 4096;  // ROCm exports the block that the memory was carved from
  return export_memory(fd, memory, bytes);
}

int ncclGetVersion(int* code) { return answer(code, 22809); }
const char* ncclGetErrorString(int) { return "stand-in error"; }
int ncclGetUniqueId(NcclId* id) { return answer(id, NcclId{{'i', 'd'}}); }
int ncclCommInitRank(void** comm, int, NcclId id, int) {
  log_warning("SHARP is not available");
  return id.bytes[1] == 'd' ? answer<void*>(comm, &allocations) : kInvalidValue;
}
int ncclCommGetAsyncError(void*, int* status) { return answer(status, 0); }
int ncclCommDestroy(void*) { return 0; }
int ncclAllReduce(const void* from, void* to, size_t count, int, int, void*, void*) {
  if (!is_set("STAND_IN_NCCL_FAILS")) return copy(to, from, count * sizeof(float));
  log_warning(getenv("STAND_IN_NCCL_FAILS"));
  return 1;
}
int ncclAllGather(const void* from, void* to, size_t count, int, void*, void*) {
  return copy(to, from, count * sizeof(float));
}
int ncclSend(const void* from, size_t, int, int, void*, void*) { return answer(&sent, from); }
int ncclRecv(void* to, size_t count, int, int, void*, void*) { return copy(to, sent, count * sizeof(float)); }
int ncclGroupStart() { return 0; }
int ncclGroupEnd() { return 0; }

int nvmlInit_v2() { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { return answer<unsigned>(count, kAddresses.size()); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, const char** device) {
  return answer(device, kAddresses[index]);
}
int nvmlDeviceGetComputeRunningProcesses_v3(const char*, unsigned* count, void*) { return answer(count, 0U); }
int nvmlDeviceGetPciInfo_v3(const char* device, NvmlPciInfo* info) {
  *info = {};
  snprintf(info->bus_id.data(), info->bus_id.size(), "0000%s", device);
  return 0;
}
}
// NOLINTEND(readability-identifier-naming, concurrency-mt-unsafe)
