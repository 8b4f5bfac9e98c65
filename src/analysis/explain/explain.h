#pragma once

// Judges what was read from a log or from another tool's output.

#include <string>
#include <vector>

#include "analysis/grading/finding_ids.h"
#include "analysis/topology/topology.h"
#include "parsers/capture.h"

namespace railcheck::analysis {

// What is known besides the text.
struct Background {
  std::string source;  // the file's name, which stands for the target where the text names none
  Policy policy;
  std::vector<const Topology*> targets;  // if any were named
  std::vector<Finding> checked;          // what `check` finds on them
};

// Everything but the inventories, which become hosts for the checks: see inventory_hosts.h.
void explain_capture(const parsers::Capture& capture, const Background& background, Report& report);

// Adds what the text shows, where it is cut off, and those of `checked` that it can answer.
void explain_inventory(const parsers::Inventory& inventory, const Host& host,
                       const std::vector<Finding>& checked, Report& report);

// Every id that `explain` can give, besides those of the checks.
const std::vector<FindingId>& explain_finding_ids();

// The parts of explain_capture().
void explain_results(const parsers::Capture& capture, const Background& background, Report& report);
void explain_log(const parsers::LibraryLog& log, const Background& background, Report& report);
void explain_pod(const parsers::PodEvents& events, const Background& background, Report& report);

// An error, with its causes ranked by what the checks found, and the test that tells them apart.
Finding explain_error(const parsers::LogEvent& event, const Background& background);
// Text that stops early is no pass.
void add_cut_off(Report& report, const std::string& target, std::string_view subject, std::string_view where);

}  // namespace railcheck::analysis
