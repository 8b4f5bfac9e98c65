#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "analysis/topology/topology.h"
#include "analysis/workload/prediction.h"
#include "model/finding.h"
#include "model/finding_id.h"

namespace railcheck::analysis::checks {

// One reachable target, as checks see it.
struct CheckContext {
  const Host& host;
  const Topology& topology;
  const Prediction& prediction;  // what its libraries will choose
  const Policy& policy;
  mutable std::map<const void*, std::shared_ptr<const void>> shared;

  // What several checks of one target work out alike. Not for checks of the fleet, which run side by side.
  template <typename T>
  const T& once(T (*work)(const CheckContext&)) const {
    std::shared_ptr<const void>& kept = shared[reinterpret_cast<const void*>(work)];
    if (!kept) kept = std::make_shared<const T>(work(*this));
    return *static_cast<const T*>(kept.get());
  }
};

// A check returns a finding for each faulty or unseen subject, one pass if it judged something and found
// nothing, and none at all where it does not apply. The runner fills in `check`, and `target` if it is empty.
// Several checks run at once.
using Findings = std::vector<Finding>;

struct Check {
  FindingId finding;
  Findings (*on_target)(const CheckContext&) = nullptr;
  Findings (*on_fleet)(const std::vector<CheckContext>&) = nullptr;  // instead, for one that compares targets
  // "port.state, bond.members": checks that find the cause of this one's faults. A fault is dropped where one
  // of them has one on the same target, unless the two are about different NICs or GPUs.
  std::string_view yields_to;
};

// Every declared check, in the manual's order.
const std::vector<Check>& all_checks();
const Check* find_check(std::string_view id);

Findings run_checks(const std::vector<Topology>& fleet, const Policy& policy);

// Nearly all of a large fleet's findings are passes. Whoever only counts the checks that passed needs one of
// each.
enum class Passes { of_each_target, one_of_each_check };
Findings run_checks_keeping(Passes passes, const std::vector<Topology>& fleet, const Policy& policy);

}  // namespace railcheck::analysis::checks
