#include "target/engines/gpu.h"

#include <algorithm>
#include <vector>

#include "base/library.h"
#include "base/units.h"
#include "target/engines/fault.h"

namespace railcheck::engines {

// CUDA's 64-bit device addresses are passed as HIP's pointers are, so most calls differ only in name.
struct GpuApi {
  Library library;
  bool amd = false;

  Library::Symbol both(const char* in_cuda, const char* in_hip) {
    return library.require(amd ? in_hip : in_cuda);
  }
  Library::Symbol cuda(const char* name) { return amd ? Library::Symbol{} : library.require(name); }
  Library::Symbol hip(const char* name) { return amd ? library.require(name) : Library::Symbol{}; }

  int (*init)(unsigned flags) = both("cuInit", "hipInit");
  int (*device_at)(int* device, const char* pci) = both("cuDeviceGetByPCIBusId", "hipDeviceGetByPCIBusId");
  int (*memory_info)(size_t* free, size_t* total) = both("cuMemGetInfo_v2", "hipMemGetInfo");
  int (*allocate)(void** memory, size_t bytes) = both("cuMemAlloc_v2", "hipMalloc");
  int (*free)(void* memory) = both("cuMemFree_v2", "hipFree");
  int (*allocate_pinned)(void** memory, size_t bytes, unsigned flags) = both("cuMemHostAlloc",
                                                                             "hipHostMalloc");
  int (*free_pinned)(void* memory) = both("cuMemFreeHost", "hipHostFree");
  int (*fill)(void* to, unsigned word, size_t words, void* stream) = both("cuMemsetD32Async",
                                                                          "hipMemsetD32Async");
  int (*create_stream)(void** stream, unsigned flags) = both("cuStreamCreate", "hipStreamCreateWithFlags");
  int (*wait)(void* stream) = both("cuStreamSynchronize", "hipStreamSynchronize");
  int (*query)(void* stream) = both("cuStreamQuery", "hipStreamQuery");
  int (*can_reach)(int* answer, int device, int peer) = both("cuDeviceCanAccessPeer",
                                                             "hipDeviceCanAccessPeer");

  int (*cuda_retain_context)(void** context, int device) = cuda("cuDevicePrimaryCtxRetain");
  int (*cuda_select)(void* context) = cuda("cuCtxSetCurrent");
  int (*cuda_copy)(void* to, const void* from, size_t bytes, void* stream) = cuda("cuMemcpyAsync");
  int (*cuda_reach)(void* peer_context, unsigned flags) = cuda("cuCtxEnablePeerAccess");
  int (*cuda_error_name)(int status, const char** name) = cuda("cuGetErrorName");

  int (*hip_select)(int device) = hip("hipSetDevice");
  int (*hip_copy)(void* to, const void* from, size_t bytes, int direction,
                  void* stream) = hip("hipMemcpyAsync");
  int (*hip_reach)(int peer, unsigned flags) = hip("hipDeviceEnablePeerAccess");
  const char* (*hip_error_name)(int status) = hip("hipGetErrorName");

  // These may be null. HSA is a library that HIP depends on.
  int (*export_range)(void* handle, void* memory, size_t bytes, int type,
                      uint64_t flags) = amd ? Library::Symbol{}
                                            : library.find("cuMemGetHandleForAddressRange");
  int (*hsa_export)(const void* memory, size_t bytes, int* fd,
                    uint64_t* offset) = amd ? library.find("hsa_amd_portable_export_dmabuf")
                                            : Library::Symbol{};
};

namespace {

// The two runtimes agree on these.
constexpr int kOutOfMemory = 2;
constexpr int kNoDevice = 100;
constexpr int kNotReady = 600;
constexpr int kAlreadyReached = 704;
constexpr unsigned kNonBlockingStream = 1;
constexpr unsigned kPortableMemory = 1;
constexpr int kDmaBufHandle = 1;

// An exclusive GPU that is taken gives the first; under older drivers, the second.
constexpr int kCudaDeviceUnavailable = 46;
constexpr int kCudaInvalidDevice = 101;
constexpr int kCudaTooManyPeers = 711;  // over PCIe a GPU may have eight
constexpr uint64_t kCudaPcieMapping = 1;
constexpr int kHipCopyByAddress = 4;
constexpr uint64_t kStagingBytes = 4 * kMiB;

Strings runtime_names(bool amd) {
  if (!amd) return {"libcuda.so.1"};
  return {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so",
          "/opt/rocm/lib/libamdhip64.so"};
}

Result<GpuApi> load_gpu_api(bool amd, const std::string& runtime) {
  const Library library = TRY(Library::open(runtime.empty() ? runtime_names(amd) : Strings{runtime}));
  return library.bind<GpuApi>(amd);
}

}  // namespace

Result<Gpu> Gpu::open(const GpuRef& ref, const std::string& runtime) {
  const Result<GpuApi> api = load_gpu_api(ref.amd, runtime);
  if (!api) {
    return fail_as(FlowError::unavailable, "cannot load {}: {}", ref.amd ? "HIP" : "CUDA",
                   api.error().message);
  }
  Gpu gpu;
  gpu.api_ = std::make_shared<GpuApi>(*api);
  gpu.ref_ = ref;
  const int started = api->init(0);
  if (started != kNoDevice) TRY(gpu.check("start the runtime for", started));
  if (started == kNoDevice || api->device_at(&gpu.device_, ref.pci.c_str()) != 0) {
    return fail_as(FlowError::unavailable, "the workload's environment does not show GPU {}: see {}", ref.pci,
                   ref.amd ? "HIP_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES");
  }
  const int retained = ref.amd ? 0 : api->cuda_retain_context(&gpu.context_, gpu.device_);
  if (retained == kCudaDeviceUnavailable || retained == kCudaInvalidDevice) {
    return fail_as(FlowError::unavailable,
                   "GPU {} is busy or unavailable: in exclusive compute mode it serves one process", ref.pci);
  }
  TRY(gpu.check("make a context on", retained));
  TRY(gpu.select());
  TRY(gpu.check("make a stream on", api->create_stream(&gpu.stream_, kNonBlockingStream)));
  return gpu;
}

Result<> Gpu::check(const char* action, int status) const {
  if (status == 0) return {};
  const char* name = nullptr;
  if (ref_.amd) {
    name = api_->hip_error_name(status);
  } else {
    api_->cuda_error_name(status, &name);
  }
  const bool limit = status == kOutOfMemory || status == kCudaTooManyPeers;
  return fail_as(limit ? FlowError::unavailable : FlowError::setup, "cannot {} GPU {}: {} ({})", action,
                 ref_.pci, name != nullptr ? name : "error", status);
}

Result<> Gpu::select() const {
  return check("select", ref_.amd ? api_->hip_select(device_) : api_->cuda_select(context_));
}

Result<uint64_t> Gpu::free_bytes() const {
  TRY(select());
  size_t free = 0;
  size_t total = 0;
  TRY(check("ask for the free memory of", api_->memory_info(&free, &total)));
  return free;
}

Result<Memory> Gpu::allocate(uint64_t bytes) const {
  TRY(select());
  void* memory = nullptr;
  TRY(check("allocate memory on", api_->allocate(&memory, bytes)));
  return Memory(static_cast<std::byte*>(memory), api_->free);
}

Result<Memory> Gpu::allocate_pinned(uint64_t bytes) const {
  TRY(select());
  void* memory = nullptr;
  TRY(check("pin host memory for", api_->allocate_pinned(&memory, bytes, kPortableMemory)));
  return Memory(static_cast<std::byte*>(memory), api_->free_pinned);
}

Result<> Gpu::start_copy(std::byte* to, const std::byte* from, uint64_t bytes) const {
  TRY(select());
  return check("copy with", ref_.amd ? api_->hip_copy(to, from, bytes, kHipCopyByAddress, stream_)
                                     : api_->cuda_copy(to, from, bytes, stream_));
}

Result<> Gpu::start_fill(std::byte* to, uint32_t word, uint64_t words) const {
  TRY(select());
  return check("fill memory on", api_->fill(to, word, words, stream_));
}

Result<> Gpu::wait() const { return check("finish the work of", api_->wait(stream_)); }

Result<bool> Gpu::busy() const {
  const int status = api_->query(stream_);
  if (status != kNotReady) TRY(check("finish the work of", status));
  return status == kNotReady;
}

Result<> Gpu::copy(std::byte* to, const std::byte* from, uint64_t bytes) const {
  TRY(start_copy(to, from, bytes));
  return wait();
}

Result<> Gpu::upload_pattern(std::byte* memory, uint64_t bytes, uint64_t seed) const {
  std::vector<std::byte> staging(std::min(bytes, kStagingBytes));
  for (uint64_t at = 0; at < bytes; at += staging.size()) {
    const std::span piece(staging.data(), std::min(staging.size(), bytes - at));
    fill_pattern(piece, seed, at);
    TRY(copy(memory + at, piece.data(), piece.size()));
  }
  return {};
}

Result<std::optional<uint64_t>> Gpu::find_mismatch(const std::byte* memory, uint64_t bytes, uint64_t seed,
                                                   uint64_t offset) const {
  std::vector<std::byte> staging(std::min(bytes, kStagingBytes));
  for (uint64_t at = 0; at < bytes; at += staging.size()) {
    const std::span piece(staging.data(), std::min(staging.size(), bytes - at));
    TRY(copy(piece.data(), memory + at, piece.size()));
    if (const auto position = first_mismatch(piece, seed, offset + at)) return position;
  }
  return std::nullopt;
}

Result<bool> Gpu::reach(const Gpu& other) const {
  TRY(select());
  int possible = 0;
  TRY(check("ask for the peers of", api_->can_reach(&possible, device_, other.device_)));
  if (possible == 0) return false;
  const int status = ref_.amd ? api_->hip_reach(other.device_, 0) : api_->cuda_reach(other.context_, 0);
  if (status != kAlreadyReached) TRY(check("turn on peer access for", status));
  return true;
}

Result<DmaBuf> Gpu::export_dmabuf(std::byte* memory, uint64_t bytes, bool over_pcie) const {
  TRY(select());
  int fd = -1;
  uint64_t offset = 0;
  if (api_->export_range != nullptr) {
    TRY(check("export the memory of",
              api_->export_range(&fd, memory, bytes, kDmaBufHandle, over_pcie ? kCudaPcieMapping : 0)));
  } else if (api_->hsa_export == nullptr) {
    return fail("the GPU's runtime is too old to export memory");
  } else if (const int status = api_->hsa_export(memory, bytes, &fd, &offset); status != 0) {
    return fail("cannot export the memory of GPU {}: HSA status {:#x}", ref_.pci, status);
  }
  return DmaBuf{Fd(fd), offset};
}

}  // namespace railcheck::engines
