#pragma once

#include <cstdint>
#include <optional>

#include "model/traffic.h"
#include "target/engines/gpu.h"
#include "target/engines/memory.h"
#include "target/engines/verbs.h"

namespace railcheck::engines {

// One registered region, in host or GPU memory: a source that holds a pattern, and a sink of the same size.
class RdmaBuffers {
 public:
  // Each half is as large as `wanted`, or as the limits allow. The device must outlive them.
  static Result<RdmaBuffers> create(const Device& device, const RdmaEnd& end, uint64_t wanted);

  // Whether they can serve instead of new ones.
  bool suit(const RdmaEnd& end, uint64_t wanted) const;

  uint64_t bytes() const { return bytes_; }
  uint64_t source() const { return reinterpret_cast<uint64_t>(memory_.get()); }
  uint64_t sink() const { return source() + bytes_; }
  uint64_t seed() const { return seed_; }
  const ibv_mr& region() const { return *region_.get(); }
  Registration registration() const { return registration_; }

  Result<> clear_sink(uint64_t bytes);
  // Fails as `corrupt` unless that part of the sink holds the same part of the pattern.
  Result<> verify_sink(uint64_t offset, uint64_t bytes, uint64_t seed) const;

 private:
  Result<> register_host(const Device& device, int neighbours);
  Result<> register_gpu(const Device& device, bool data_direct);
  Result<> register_data_direct(const Device& device);
  Result<> register_dmabuf(const Device& device);
  Result<> register_address(const Device& device);

  uint64_t wanted_ = 0;
  uint64_t bytes_ = 0;
  uint64_t seed_ = 0;
  Registration registration_ = Registration::host;
  std::optional<Gpu> gpu_;
  Memory memory_;
  Owned<ibv_mr> region_;
};

}  // namespace railcheck::engines
