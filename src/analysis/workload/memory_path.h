#pragma once

// Whose memory a NIC will send from, and how it will reach that memory.

#include <string>

#include "analysis/workload/prediction.h"

namespace railcheck::analysis {

struct MemoryPath {
  const Gpu* gpu = nullptr;    // the one that sends through the NIC; null if none does
  std::string through_host;    // why its data is copied through host memory; empty with GPUDirect
  bool lacks_driver = false;   // the reason is that the host has neither peer memory nor DMA-BUF
  std::string no_data_direct;  // why the NIC's Data Direct function is not used; empty if it is
};

// By the first library that gives the NIC to a GPU. Where none is seen in use, by NCCL's rules.
MemoryPath memory_path(const Prediction& prediction, const Nic& nic);

// A warning, without its id and target, about rails that need Data Direct and will not get it.
Finding missing_data_direct(const Strings& nics, const std::string& reason);

}  // namespace railcheck::analysis
