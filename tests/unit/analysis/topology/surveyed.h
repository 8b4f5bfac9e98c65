#pragma once

#include <string>
#include <vector>

#include "analysis/topology/topology.h"
#include "base/text.h"
#include "support/hosts.h"

namespace railcheck::test {

// Hosts together with their survey, which points into them.
class Surveyed {
 public:
  explicit Surveyed(std::vector<Host> hosts, const Policy& policy = {})
      : hosts_(std::move(hosts)), fleet_(analysis::survey(hosts_, policy)) {}
  explicit Surveyed(const Host& host, const Policy& policy = {}) : Surveyed(std::vector{host}, policy) {}

  const std::vector<analysis::Topology>& fleet() const { return fleet_; }
  const analysis::Topology& topology(size_t target = 0) const { return fleet_.at(target); }
  const analysis::Gpu& gpu(size_t index, size_t target = 0) const { return topology(target).gpus.at(index); }

  const analysis::Nic& nic(std::string_view name, size_t target = 0) const {
    const std::vector<analysis::Nic>& nics = topology(target).nics;
    const auto found =
        std::find_if(nics.begin(), nics.end(), [&](const analysis::Nic& n) { return n.name == name; });
    return nics.at(static_cast<size_t>(found - nics.begin()));
  }
  std::string role(std::string_view name, size_t target = 0) const {
    return std::string(name_of(nic(name, target).role));
  }
  size_t rails(size_t target = 0) const { return topology(target).rails().size(); }

  std::string nics_of_gpu(size_t index) const {
    Strings names;
    for (const size_t nic : gpu(index).nics) names.push_back(topology().nics[nic].name);
    return join(names, " ");
  }

 private:
  std::vector<Host> hosts_;
  std::vector<analysis::Topology> fleet_;
};

}  // namespace railcheck::test
