#pragma once

// The variables that a target needs, and only those. Each is decided by predicting the libraries with and
// without it, by the same rules that `check` applies.

#include <optional>
#include <string>
#include <vector>

#include "analysis/workload/prediction.h"

namespace railcheck::analysis {

struct AdvisedVariable {
  std::string name;
  std::optional<std::string> value;  // empty to unset it
  std::string reason;
  RAILCHECK_FIELDS(name, value, reason)
};

struct Advice {
  std::vector<AdvisedVariable> variables;
  Strings notes;  // what no variable can mend
};

// For the libraries that --for names; else those seen in use; else all. With `gpu`, for that GPU's rank
// alone.
Result<Advice> advise(const Topology& topology, const Policy& policy, std::optional<int> gpu = {});

// The value that equals leaving a variable unset, for where it cannot be unset.
std::string_view neutral_value(std::string_view name);

}  // namespace railcheck::analysis
