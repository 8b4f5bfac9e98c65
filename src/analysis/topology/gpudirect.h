#pragma once

// The two ways in which a NIC can reach GPU memory, as far as the drivers show them.

#include <optional>
#include <string>
#include <vector>

#include "analysis/topology/topology.h"

namespace railcheck::analysis {

// The module or client that gives peer memory for this GPU; empty if none is seen.
std::string peer_memory(const Host& host, const Gpu& gpu);

struct Dmabuf {
  std::optional<bool> works;  // empty if nothing tells
  bool guessed = false;       // from the kernel's version, since libibverbs was not asked
  std::string why_not;
};

Dmabuf dmabuf_support(const Host& host, const Gpu& gpu, const std::vector<const Nic*>& nics);

}  // namespace railcheck::analysis
