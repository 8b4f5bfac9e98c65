#pragma once

#include "control/inspect/inspect.h"
#include "protocol/shell.h"

namespace railcheck::control {

struct ConcludeOptions {
  bool strict = false;  // what could not be seen counts as unverified
  bool verify = false;  // run each finding's standard command on its target
};

// Applies the policy's severities and waivers, verifies the findings if asked, wraps their commands in the
// kubectl, ssh or srun call that reaches their target, hides secrets, and sets the verdict.
Result<> conclude_report(Report& report, const Targets& targets, const ConcludeOptions& options);

// "agrees", "disagrees: ...", "could not run: ...", or "ran: ..." for a finding that predicts no output.
std::string compare_output(const Finding& finding, const Result<protocol::ShellOutput>& ran);

}  // namespace railcheck::control
