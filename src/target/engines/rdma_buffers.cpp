#include "target/engines/rdma_buffers.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <vector>

#include "base/text.h"
#include "target/engines/fault.h"
#include "target/engines/limits.h"

namespace railcheck::engines {
namespace {

constexpr unsigned kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
// Without it some CPUs and PCIe switches halve the rate. A device that lacks it ignores the flag.
constexpr unsigned kRelaxedAccess = kAccess | IBV_ACCESS_RELAXED_ORDERING;
// Two of these make one of the GPU's large pages, which is aligned as DMA-BUF and peer memory require.
constexpr uint64_t kSmallestGpuBuffer = kMiB;
constexpr int kMlx5DataDirectAccess = 1;

// Older EFA devices refuse all memory that a peer may write to. That is no fault of the fabric.
Failure lacks_rdma_write(const Device& device) {
  return fail_as(FlowError::unavailable, "{} does not support RDMA write", device.name);
}

}  // namespace

Result<RdmaBuffers> RdmaBuffers::create(const Device& device, const RdmaEnd& end, uint64_t wanted) {
  RdmaBuffers buffers;
  buffers.wanted_ = wanted;
  buffers.bytes_ = std::bit_ceil(wanted);
  buffers.seed_ = fresh_seed();
  if (end.gpu) {
    buffers.gpu_ = TRY(Gpu::open(*end.gpu));
    TRY(buffers.register_gpu(device, end.data_direct));
    TRY(buffers.gpu_->upload_pattern(buffers.memory_.get(), buffers.bytes_, buffers.seed_));
  } else {
    TRY(buffers.register_host(device, end.neighbours));
    fill_pattern({buffers.memory_.get(), buffers.bytes_}, buffers.seed_);
  }
  return buffers;
}

bool RdmaBuffers::suit(const RdmaEnd& end, uint64_t wanted) const {
  return wanted <= wanted_ && end.data_direct == (registration_ == Registration::data_direct) &&
         (gpu_ ? end.gpu == gpu_->ref() : !end.gpu);
}

Result<> RdmaBuffers::register_host(const Device& device, int neighbours) {
  bytes_ = TRY(fit_host_buffers(bytes_, own_limits(), neighbours));
  for (;; bytes_ /= 2) {
    Result<> registered = allocate_host(2 * bytes_).and_then([&](Memory memory) {
      memory_ = std::move(memory);
      return register_address(device);
    });
    if (!registered && registered.error().code == EOPNOTSUPP) return lacks_rdma_write(device);
    // A limit that could not be seen, such as that of a user namespace, shows as ENOMEM.
    if (registered || registered.error().code != ENOMEM || bytes_ <= kSmallestBuffer) {
      return with_context("cannot register host memory with " + device.name, std::move(registered));
    }
  }
}

Result<> RdmaBuffers::register_gpu(const Device& device, bool data_direct) {
  // In the workload's order: RCCL leaves DMA-BUF off unless it is asked for.
  std::vector routes{Registration::dmabuf, Registration::peer_memory};
  if (gpu_->ref().amd) std::reverse(routes.begin(), routes.end());
  // NCCL has no second choice here, and another route would hide that the first is broken.
  if (data_direct) routes = {Registration::data_direct};
  const uint64_t free = TRY(gpu_->free_bytes());
  // A quarter of what is free, at most. A small BAR1 window shows only when registration fails.
  for (bytes_ = std::max(std::min(bytes_, std::bit_floor(free / 8)), kSmallestGpuBuffer);; bytes_ /= 2) {
    memory_.reset();
    memory_ = TRY(gpu_->allocate(2 * bytes_));
    Strings reasons;
    for (const Registration route : routes) {
      registration_ = route;
      const Result<> registered = data_direct ? with_context("Data Direct", register_data_direct(device))
                                  : route == Registration::dmabuf
                                      ? with_context("DMA-BUF", register_dmabuf(device))
                                      : with_context("peer memory", register_address(device));
      if (registered) return {};
      if (route == Registration::peer_memory && registered.error().code == EOPNOTSUPP)
        return lacks_rdma_write(device);
      reasons.push_back(registered.error().message);
    }
    if (bytes_ <= kSmallestGpuBuffer) {
      return fail_as(FlowError::gpu_memory, "cannot register the memory of GPU {} with {} ({})",
                     gpu_->ref().pci, device.name, join(reasons, "; "));
    }
  }
}

Result<> RdmaBuffers::register_dmabuf(const Device& device) {
  const VerbsApi& verbs = device.verbs;
  if (verbs.reg_dmabuf_mr == nullptr) return fail("libibverbs is too old for it");
  const DmaBuf exported = TRY(gpu_->export_dmabuf(memory_.get(), 2 * bytes_));
  region_ = Owned(verbs.reg_dmabuf_mr(device.pd.get(), exported.offset, 2 * bytes_, source(),
                                      exported.fd.get(), kRelaxedAccess),
                  verbs.dereg_mr);
  if (!region_) return fail_errno("ibv_reg_dmabuf_mr", errno);
  return {};
}

Result<> RdmaBuffers::register_data_direct(const Device& device) {
  const VerbsApi& verbs = device.verbs;
  if (verbs.reg_mlx5_dmabuf_mr == nullptr) return fail("libmlx5 is too old for it");
  const DmaBuf exported = TRY(gpu_->export_dmabuf(memory_.get(), 2 * bytes_, true));
  region_ = Owned(verbs.reg_mlx5_dmabuf_mr(device.pd.get(), exported.offset, 2 * bytes_, source(),
                                           exported.fd.get(), kRelaxedAccess, kMlx5DataDirectAccess),
                  verbs.dereg_mr);
  if (!region_) return fail_errno("mlx5dv_reg_dmabuf_mr", errno);
  return {};
}

Result<> RdmaBuffers::register_address(const Device& device) {
  const VerbsApi& verbs = device.verbs;
  region_ =
      Owned(verbs.reg_mr_iova2 != nullptr
                ? verbs.reg_mr_iova2(device.pd.get(), memory_.get(), 2 * bytes_, source(), kRelaxedAccess)
                : verbs.reg_mr(device.pd.get(), memory_.get(), 2 * bytes_, kAccess),
            verbs.dereg_mr);
  if (!region_) return fail_errno("ibv_reg_mr", errno);
  return {};
}

Result<> RdmaBuffers::clear_sink(uint64_t bytes) {
  std::byte* sink = memory_.get() + bytes_;
  bytes = std::min(bytes, bytes_);
  if (!gpu_) {
    std::memset(sink, 0, bytes);
    return {};
  }
  TRY(gpu_->start_fill(sink, 0, (bytes + 3) / 4));
  return gpu_->wait();
}

Result<> RdmaBuffers::verify_sink(uint64_t offset, uint64_t bytes, uint64_t seed) const {
  if (offset > bytes_ || bytes > bytes_ - offset) return fail("the range to verify lies outside the buffer");
  const std::byte* part = memory_.get() + bytes_ + offset;
  const std::optional<uint64_t> wrong = gpu_ ? TRY(gpu_->find_mismatch(part, bytes, seed, offset))
                                             : first_mismatch({part, bytes}, seed, offset);
  if (!wrong) return {};
  return fail_as(FlowError::corrupt, "byte {} of a {} message in {} memory is not what was sent",
                 *wrong - offset, format_bytes(bytes), gpu_ ? "GPU" : "host");
}

}  // namespace railcheck::engines
