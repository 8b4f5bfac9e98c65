#pragma once

#include <memory>
#include <vector>

#include "base/result.h"
#include "model/traffic.h"

namespace railcheck::engines {

// One end of one RDMA flow at a time. Both ends open, then connect; the requester runs; both close. The
// device and the buffers are kept for the next flow.
class RdmaEngine {
 public:
  RdmaEngine();
  RdmaEngine(const RdmaEngine&) = delete;
  RdmaEngine& operator=(const RdmaEngine&) = delete;
  ~RdmaEngine();

  Result<RdmaAddress> open(const RdmaEnd& end, const RdmaFlow& asked);
  // A responder answers in the background from here until it is closed.
  Result<> connect(const RdmaAddress& peer);
  Result<RdmaResult> run();
  // Verifies the slots of the sink that were `filled`, if any.
  Result<> close(const std::vector<uint64_t>& filled);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace railcheck::engines
