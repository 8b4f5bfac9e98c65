#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/flags.h"
#include "control/fleet/selection.h"
#include "model/policy.h"
#include "model/report.h"
#include "model/workload.h"

namespace railcheck::cli {

RAILCHECK_ENUM(Format, text, json, junit, prometheus, html);

// The flags that commands share. Each command declares the groups that apply to it.
struct Options {
  fleet::Selection selection;
  Strings snapshots;
  WorkloadChoice workload;
  std::string env_file;

  std::string policy_file;
  std::optional<Policy> loaded_policy;  // in place of reading that file again
  std::vector<Stack> stacks;
  std::optional<Profile> profile;

  std::optional<Format> format;
  Strings outputs;  // FILE or FORMAT:FILE
  FailOn fail_on = FailOn::fail;
  bool strict = false;
  bool verbose = false;
  bool explain = false;
  bool explain_verify = false;
  // Gets the verdict before the report is written. The run then goes ahead whether or not it can be written.
  std::function<void(const Report&, ExitCode)> on_verdict;

  // Targets, the workload's process, the policy, --verbose, --timeout and --parallel.
  void declare_targets(Flags& flags);
  // --format and -o, for a command that prints text or JSON.
  void declare_output(Flags& flags);
  // --format, -o, --fail-on, --strict, --explain and --explain-verify, for one that ends in a Report.
  void declare_report(Flags& flags);

  bool names_targets() const;
  // The policy file, with --for and --profile laid over it.
  Result<Policy> load_policy() const;
};

}  // namespace railcheck::cli
