#pragma once

// What the checks of a host's hardware share.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/checks/findings.h"
#include "hardware/counters.h"

namespace railcheck::analysis::checks {

using Nics = std::vector<const Nic*>;

bool is_down(const Nic& nic);
// The rails that are not down. One that is has its finding, and all else about it follows from that.
Nics working_rails(const CheckContext& context);
Nics working_rails(const CheckContext& context, Transport transport);
// Those of `rails` that are the same kind of card on the same kind of fabric, the NIC itself included.
Nics rails_like(const Nic& nic, const Nics& rails);
// Equal for NICs that rails_like() gives the same rails, so that a thousand VFs are compared with them once.
std::string kind_of_rail(const Nic& nic);

// Whether the target has a network namespace of its own, and with it interfaces that its pod defines.
bool has_own_network(const Host& host);
// What ssh or Slurm reaches is a host to its operator, even if it bears the marks of a container.
Owner network_owner(const Host& host);
// Findings that rest on facts from a pod's node lose their commands, which would not work in the pod.
Findings without_commands_if_from_node(const CheckContext& context, Findings findings);

// The GPUs that have it among their best rails.
std::vector<const Gpu*> gpus_on(const CheckContext& context, const Nic& nic);
// "GPU 4 depends on it."; empty if none does.
std::string dependants_of(const CheckContext& context, const Nic& nic);
// Joins those that are not empty.
std::string sentences(const Strings& parts);
// "The other 7 rails are", "1 other rail is"
std::string other_rails(size_t agreeing, size_t all, std::string_view one_verb, std::string_view many_verb);

// Paths under /sys, each quoted as one shell word.
std::string rdma_file(const Nic& nic, std::string_view leaf);
std::string port_file(const Nic& nic, std::string_view leaf);
std::string net_file(std::string_view interface, std::string_view leaf);
std::string pci_file(std::string_view address, std::string_view leaf);

// Files and what was read in them, from which a pass gets its command.
class Readings {
 public:
  explicit Readings(std::string program = "cat") : program_(std::move(program)) {}

  void add(const std::string& argument, const std::string& value);
  size_t size() const { return values_.size(); }
  Finding pass(std::string summary) const;

 private:
  std::string command() const;

  std::string program_;
  Strings arguments_;
  Strings values_;
};

template <typename T>
struct Majority {
  T value{};
  size_t count = 0;
};

// The commonest value; of two that tie, the greater.
template <typename T>
Majority<T> majority_of(const std::vector<T>& values) {
  std::map<T, size_t> counts;
  for (const T& value : values) ++counts[value];
  Majority<T> majority;
  for (const auto& [value, count] : counts) {
    if (count >= majority.count) majority = {value, count};
  }
  return majority;
}

// The greatest value, and how many have it.
template <typename T>
Majority<T> greatest_of(const std::vector<T>& values) {
  if (values.empty()) return {};
  const T best = *std::max_element(values.begin(), values.end());
  return {best, static_cast<size_t>(std::count(values.begin(), values.end(), best))};
}

// Whether so few have the better value that the rest may well be as they were meant.
constexpr bool is_small_minority(size_t count, size_t all) { return count * 4 < all; }

// 0 of none. Of two, the lower: one outlier must not become the norm.
uint64_t lower_median(std::vector<uint64_t> values);

// Where the NIC's rate can be read; no command if no single file has it.
Reproduction rate_evidence(const Nic& nic);
// The Ethernet MTU of a RoCE port, the RDMA MTU of any other.
std::optional<int> mtu_of(const Nic& nic);
// What an RDMA packet holds at such an MTU.
int packet_bytes(const Nic& nic, int mtu);
Reproduction mtu_evidence(const Nic& nic);
// Sets it on the NIC's interface and those under it.
Strings mtu_remedy(const CheckContext& context, const Nic& nic, int mtu);

struct LifetimeCount {
  const CounterInfo* counter;
  uint64_t value;
};

// The catalogue's counters that a NIC has. The ethtool statistics of its physical ports are added up.
std::vector<LifetimeCount> counters_of(const CheckContext& context, const Nic& nic);

}  // namespace railcheck::analysis::checks
