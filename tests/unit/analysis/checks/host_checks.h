#pragma once

// What the tests of the host and fleet checks share.

#include <gtest/gtest.h>

#include "base/text.h"
#include "support/hosts.h"
#include "unit/analysis/checks/judge.h"

namespace railcheck::test {

// Calls spoil(i) for each of the eight rails or GPUs.
template <typename Spoil>
void for_all_eight(const Spoil& spoil) {
  for (int i = 0; i < 8; ++i) spoil(i);
}

inline std::string rail_device(int index) { return "mlx5_" + std::to_string(index); }
inline std::string rail_interface(int index) { return "rail" + std::to_string(index); }

// Adds mlx5_20, a virtual function that starts as a copy of `parent`.
inline RdmaDevice& add_vf(Host& host, std::string_view parent) {
  RdmaDevice vf = device_of(host, parent);
  PciDevice function = pci_of(host, parent);
  function.physfn = function.address;
  vf.name = "mlx5_20";
  vf.pci = function.address = replace_all(function.address, ".0", ".2");
  host.pci->push_back(function);
  return host.rdma->emplace_back(vf);
}

inline bool mends_with(const Finding& finding, std::string_view text) {
  return contains(join(finding.remedy, "\n"), text);
}

}  // namespace railcheck::test
