#pragma once

// The variables that `railcheck env` advises, for a shell, a pod's spec or a program.

#include <string>
#include <vector>

#include "analysis/workload/advice.h"

namespace railcheck::render {

struct TargetAdvice {
  std::string name;
  std::vector<analysis::AdvisedVariable> variables;
  Strings notes;
  RAILCHECK_FIELDS(name, variables, notes)
};

// Safe for eval, whatever the target's devices and variables are called.
std::string advice_as_shell(const TargetAdvice& advice);
// A container's `env:` list.
std::string advice_as_kubernetes(const TargetAdvice& advice);
std::string advice_as_json(const std::vector<TargetAdvice>& targets);

// Those that `render` would not set alike for both. A pod's spec can serve two addresses; a script cannot.
Strings differing_variables(const TargetAdvice& a, const TargetAdvice& b,
                            std::string (*render)(const TargetAdvice&));

}  // namespace railcheck::render
