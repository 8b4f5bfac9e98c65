// rdma_memory PCI_ADDRESS
//
// Takes the RDMA engine's GPU buffers as far as they go without a NIC: allocation, the pattern, DMA-BUF
// export, clearing and verification. A copy by the GPU does what the NIC would. Prints how they were
// registered.

#include <unistd.h>

#include <cstdio>

#include "base/units.h"
#include "target/engines/rdma_buffers.h"

namespace railcheck::engines {
namespace {

constexpr uint64_t kBytes = 16 * kMiB;

// It takes any address, and any DMA-BUF that is as long as it is said to be.
Device absent_nic() {
  Device device{.name = "no NIC"};
  device.verbs.reg_mr_iova2 = [](ibv_pd*, void* address, size_t, uint64_t, unsigned) {
    return new ibv_mr{.addr = address};
  };
  device.verbs.reg_dmabuf_mr = [](ibv_pd*, uint64_t offset, size_t length, uint64_t iova, int fd, int) {
    void* address = reinterpret_cast<void*>(iova);  // NOLINT(performance-no-int-to-ptr): as verbs has it
    return lseek(fd, 0, SEEK_END) >= static_cast<off_t>(offset + length) ? new ibv_mr{.addr = address}
                                                                         : nullptr;
  };
  device.verbs.dereg_mr = [](ibv_mr* region) {
    delete region;
    return 0;
  };
  return device;
}

Result<Registration> exercise(const GpuRef& ref) {
  const Device device = absent_nic();
  RdmaBuffers buffers = TRY(RdmaBuffers::create(device, {.gpu = ref}, kBytes));
  auto* source = static_cast<std::byte*>(buffers.region().addr);
  TRY(TRY(Gpu::open(ref)).copy(source + kBytes, source, kBytes));
  TRY(buffers.verify_sink(0, kBytes, buffers.seed()));
  TRY(buffers.clear_sink(kBytes));
  if (buffers.verify_sink(kBytes - 1, 1, buffers.seed())) return fail("a cleared sink passed");
  return buffers.registration();
}

}  // namespace
}  // namespace railcheck::engines

int main(int argc, char** argv) {
  const auto registration = railcheck::engines::exercise({argc > 1 ? argv[1] : ""});
  std::puts(registration ? std::string(name_of(*registration)).c_str()
                         : registration.error().message.c_str());
  return registration ? 0 : 1;
}
