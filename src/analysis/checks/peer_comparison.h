#pragma once

// Finds the machine that differs from its like. Each machine has one vote, however many pods show it, and
// rails are matched by position. The time is linear in the number of targets.

#include <functional>

#include "analysis/checks/rails.h"

namespace railcheck::checks {

inline constexpr size_t kQuorum = 3;

struct Ballot {
  const CheckContext* context = nullptr;
  const Nic* nic = nullptr;  // null for a fact of the whole target
  std::string value;
  double amount = 0;  // for values that have an order
  Reproduction evidence;
};

// The value that most machines of one electorate have.
struct Consensus {
  const Ballot* example = nullptr;
  size_t machines = 0;
  size_t all_machines = 0;

  bool holds() const { return all_machines >= kQuorum && machines * 2 > all_machines; }
};

// Describes a ballot that differs, or returns nothing to let it pass.
using Dissent = std::function<std::optional<Finding>(const Ballot&, const Consensus&)>;

class PeerComparison {
 public:
  // Only ballots with the same `among` are compared. An empty value abstains.
  void cast(const std::string& among, Ballot ballot);
  // Under a lesser quorum, `dissent` is also asked where no value has a majority.
  Findings count(std::string_view agreement, const Dissent& dissent, size_t quorum = kQuorum) const;

 private:
  NameMap<std::vector<Ballot>> electorates_;
};

}  // namespace railcheck::checks
