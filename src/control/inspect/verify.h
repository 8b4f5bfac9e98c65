#pragma once

#include <string>
#include <vector>

#include "control/fleet/agent.h"
#include "model/host.h"
#include "model/report.h"
#include "protocol/shell.h"

namespace railcheck::control {

// --explain-verify: runs each finding's command on its target, and records in `verified` whether the output
// agrees. The commands must not be wrapped in their kubectl or ssh calls yet. A disagreement leaves the
// report unverified.
void verify_findings(Report& report, const std::vector<Host>& hosts, fleet::Fleet& fleet);

// "agrees", "disagrees: ...", "could not run: ...", or "ran: ..." for a finding that predicts no output.
std::string compare_output(const Finding& finding, const Result<protocol::ShellOutput>& ran);

}  // namespace railcheck::control
