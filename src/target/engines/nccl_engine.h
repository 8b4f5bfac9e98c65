#pragma once

#include <memory>
#include <string>

#include "base/result.h"
#include "model/traffic.h"

namespace railcheck::engines {

// One rank of one communicator, through NCCL or RCCL. The calls come in this order, with make_id() on rank 0
// only. Those that wait for other ranks have no deadline here: NCCL cannot be interrupted, only killed.
class NcclEngine {
 public:
  NcclEngine();
  NcclEngine(const NcclEngine&) = delete;
  NcclEngine& operator=(const NcclEngine&) = delete;
  ~NcclEngine();

  Result<NcclRankInfo> open(const NcclRank& rank);
  Result<std::string> make_id();
  Result<> join(const std::string& id, int rank, int ranks);
  Result<CollectiveResult> run(Collective collective, uint64_t bytes, int iterations);
  Result<NcclTransport> leave();

 private:
  class Rank;
  std::unique_ptr<Rank> rank_;
};

}  // namespace railcheck::engines
