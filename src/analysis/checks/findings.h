#pragma once

// What keeps a check short. A fault is written in place, with designated initialisers:
//   found.push_back({.status = Status::fail, .subject = nic.name, .summary = ..., .owner = Owner::node});

#include <string>
#include <string_view>

#include "analysis/checks/check.h"
#include "base/quote.h"
#include "base/text.h"

namespace railcheck::analysis::checks {

// A command, and text that its output contains.
struct Reproduction {
  std::string command;
  std::optional<std::string> shows;
};

Finding with_evidence(Reproduction evidence, Finding finding);

// `shows` is text that the output of `reproduce` contains for as long as the finding holds.
Finding passed(std::string summary, std::string reproduce = "", std::optional<std::string> shows = {});

// "<what>: <the gap's reason>". `what` is a short noun phrase that names no device, so that a report can list
// it once for all subjects and targets. Without `how`, the way to see it follows from the gap and the target.
Finding not_seen(const CheckContext& context, std::string subject, std::string_view what, const Gap& gap,
                 std::string how = "");

// The gap of the first of these facts that is hidden and says why; failing that, `otherwise`.
template <typename... Values>
Gap gap_or(std::string otherwise, const Fact<Values>&... facts) {
  for (const Gap* gap : {(facts.hidden() ? &facts.gap() : nullptr)...}) {
    if (gap != nullptr && !gap->reason.empty()) return *gap;
  }
  return unseen(std::move(otherwise));
}

// A fact of a part that may be null; it is then unseen.
template <typename Part, typename Value>
const Fact<Value>& fact_of(const Part* part, Fact<Value> Part::* fact) {
  static const Fact<Value> kUnseen;
  return part != nullptr ? part->*fact : kUnseen;
}

// A value that was not seen is no difference.
template <typename Value>
bool differ(const Fact<Value>& a, const Fact<Value>& b) {
  return a.known() && b.known() && *a != *b;
}

// `found`; or else the pass, if nothing but information was found and something was judged.
Findings or_pass(Findings found, Finding pass, bool judged = true);

// Whether another check finds a fault in this subject. For a finding about many devices, `yields_to` would
// let one device's fault hide it.
bool finds_fault(const CheckContext& context, std::string_view check, std::string_view subject);

bool in_pod(const Host& host);
// Who gives the workload its devices and limits.
Owner resource_owner(const Host& host);

}  // namespace railcheck::analysis::checks
