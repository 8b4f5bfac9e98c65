#pragma once

#include <map>
#include <optional>
#include <string>

#include "model/traffic.h"
#include "target/engines/gpu.h"
#include "target/engines/limits.h"

namespace railcheck::engines {

// Times copies by the GPUs' copy engines, and verifies them. Each GPU's buffers are kept for the next copy.
class GpuCopyEngine {
 public:
  Result<GpuCopyResult> run(const GpuCopy& copy);

 private:
  // A source that holds the pattern of `seed`, and a sink.
  struct Buffers {
    Gpu gpu;  // that allocated them
    uint64_t wanted = 0;
    uint64_t bytes = 0;
    uint64_t seed = 0;
    Memory source;
    Memory sink;
  };

  Result<const Buffers*> on_gpu(const GpuRef& ref, uint64_t wanted);
  Result<const Buffers*> on_host(const Gpu& gpu, const GpuCopy& copy);

  NumaPin pin_;
  std::map<std::string, Buffers> gpus_;
  std::optional<Buffers> host_;
  std::optional<int> host_node_;
};

}  // namespace railcheck::engines
