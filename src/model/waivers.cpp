#include "model/waivers.h"

#include "base/name_ranges.h"
#include "base/text.h"

namespace railcheck {
namespace {

bool patterns_cover(const std::string& patterns, const std::string& name, NameKind kind = NameKind::device) {
  return patterns.empty() || name_matches(patterns, name, kind);
}

// A waiver for a node also covers the pods on it, whose names change with every roll-out.
bool waiver_covers(const Waiver& waiver, const Finding& finding, const std::string* node) {
  return patterns_cover(waiver.check, finding.check) && patterns_cover(waiver.subject, finding.subject) &&
         (patterns_cover(waiver.target, finding.target, NameKind::host) ||
          (node != nullptr && patterns_cover(waiver.target, *node, NameKind::host)));
}

void add_sentence(std::string& text, const std::string& sentence) {
  text += text.empty() ? sentence : " " + sentence;
}

void regrade(Finding& finding, const Policy& policy) {
  const Status* severity = lookup(policy.severity, finding.check);
  if (severity == nullptr || *severity == finding.status) return;
  // What was not seen cannot be made a fault, nor a pass; but a check that is switched off is silent.
  if (!is_fault(finding.status) && *severity != Status::skip) return;
  add_sentence(finding.consequence, fmt::format("The policy makes this {} instead of {}.", name_of(*severity),
                                                name_of(finding.status)));
  finding.status = *severity;
}

void waive(Finding& finding, const Policy& policy, const std::string* node, std::string_view day) {
  const Waiver* expired = nullptr;
  for (const Waiver& waiver : policy.waivers) {
    if (!waiver_covers(waiver, finding, node)) continue;
    if (waiver.expires < day) {
      expired = &waiver;
      continue;
    }
    finding.status = Status::skip;
    finding.summary += fmt::format(" (waived until {}: {})", waiver.expires, waiver.reason);
    return;
  }
  if (expired != nullptr) {
    add_sentence(finding.consequence,
                 fmt::format("Its waiver ({}) expired on {}.", expired->reason, expired->expires));
  }
}

}  // namespace

void apply_policy(Report& report, const Policy& policy, std::string_view today) {
  const std::string_view day = today.substr(0, today.find('T'));
  NameMap<std::string> nodes;
  for (const TargetOutline& target : report.targets) nodes[target.name] = target.node;
  for (Finding& finding : report.findings) {
    regrade(finding, policy);
    if (is_fault(finding.status) || finding.status == Status::unknown) {
      waive(finding, policy, lookup(nodes, finding.target), day);
    }
  }
}

}  // namespace railcheck
