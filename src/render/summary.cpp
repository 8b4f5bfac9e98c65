#include "render/summary.h"

#include <array>
#include <cmath>
#include <set>

#include "base/name_ranges.h"
#include "base/text.h"

namespace railcheck::render {
namespace {

constexpr size_t kMostNames = 4;

bool is_name_character(char c) { return c == '_' || is_alphanumeric(c); }

// Replaces whole mentions only: mlx5_1 is not a part of mlx5_10.
std::string with_subject(const Finding& finding, std::string_view replacement) {
  std::string text = finding.summary;
  const std::string& subject = finding.subject;
  for (size_t at = 0; !subject.empty() && (at = text.find(subject, at)) != std::string::npos;) {
    const size_t end = at + subject.size();
    const bool whole = (at == 0 || !is_name_character(text[at - 1])) && !is_name_character(text[end]);
    if (whole) text.replace(at, subject.size(), replacement);
    at = whole ? at + replacement.size() : end;
  }
  return text;
}

// A check's unknown reads "what: why", and the why often names a file of each device.
std::string likeness(const Finding& finding, const Report& report) {
  const std::string text = with_subject(finding, "\n");
  const bool unseen =
      finding.status == Status::unknown && report.command == "check" && finding.check != kTargetReach.id;
  return unseen ? text.substr(0, text.find(": ")) : text;
}

std::string brief_list(Strings names) { return list_of(fold_names(std::move(names)), kMostNames); }

std::string_view noun_for(const std::vector<TargetOutline>& targets) {
  const TargetKind kind = targets.front().kind;
  if (find_where(targets, [&](const TargetOutline& target) { return target.kind != kind; })) return "target";
  if (kind == TargetKind::pod) return "pod";
  return kind == TargetKind::slurm ? "node" : "host";
}

// "gpu-3 mlx5_4" if the findings differ in `part`; else empty.
std::string whose(const FindingGroup& cause, std::string Finding::* part) {
  const Finding& first = cause.first();
  if (!find_where(cause.findings, [&](const Finding* other) { return other->*part != first.*part; }))
    return "";
  return std::string(trim((cause.targets().size() > 1 ? first.target : "") + " " + first.subject));
}

// Pods see the devices of their node, and often one another's.
size_t count_devices(const Report& report, std::vector<DeviceOutline> TargetOutline::* devices) {
  const Strings nodes = nodes_of_pods(transformed(report.targets, &TargetOutline::name), report);
  const std::set<std::string_view> with_pods(nodes.begin(), nodes.end());
  size_t count = 0;
  std::map<std::pair<std::string_view, std::string_view>, const TargetOutline*> seen_first_by;
  for (const TargetOutline& target : report.targets) {
    for (const DeviceOutline& device : target.*devices) {
      const bool may_be_shared = !device.pci.empty() && with_pods.contains(target.node);
      if (!may_be_shared ||
          seen_first_by.try_emplace({target.node, device.pci}, &target).first->second == &target)
        ++count;
    }
  }
  return count;
}

// "8 rails", "at least 8 rails" or "rails not seen".
std::string counted(const Report& report, std::vector<DeviceOutline> TargetOutline::* devices,
                    bool TargetOutline::* seen, std::string_view noun) {
  const size_t count = count_devices(report, devices);
  if (!any_of(report.targets, [&](const TargetOutline& target) { return !(target.*seen); }))
    return count_of(count, noun);
  return count == 0 ? fmt::format("{}s not seen", noun) : "at least " + count_of(count, noun);
}

auto pod_groups(const Report& report) {
  auto groups = group_by(report.targets, [](const TargetOutline& target) {
    return std::tuple(!target.model && !target.role, target.model, target.kube_namespace, target.role);
  });
  sort_by(groups, [](const auto& group) { return group.first; });
  return groups;
}

// "all 8 decode pods of r1", if these are the pods of one model and role; else empty.
std::string describe_group(const Strings& names, const Report& report) {
  const TargetOutline* first =
      find_where(report.targets, [&](const TargetOutline& target) { return target.name == names.front(); });
  if (first == nullptr || !first->role) return "";
  const std::set<std::string_view> given(names.begin(), names.end());
  for (const TargetOutline& target : report.targets) {
    if ((target.model == first->model && target.role == first->role) != given.contains(target.name))
      return "";
  }
  return fmt::format("{} {} pods{}", names.size() == 2 ? "both" : fmt::format("all {}", names.size()),
                     *first->role, first->model ? " of " + *first->model : "");
}

}  // namespace

Strings FindingGroup::targets() const {
  Strings names;
  std::set<std::string_view> seen;
  for (const Finding* finding : findings) {
    if (!finding->target.empty() && seen.insert(finding->target).second) names.push_back(finding->target);
  }
  return names;
}

std::string FindingGroup::summary() const {
  return with_subject(first(), brief_list(transformed(findings, &Finding::subject)));
}

Strings FindingGroup::subjects_by_target() const {
  NameMap<Strings> subjects_of;
  for (const Finding* finding : findings) subjects_of[finding->target].push_back(finding->subject);
  NameMap<Strings> targets_with;
  for (auto& [target, subjects] : subjects_of)
    targets_with[brief_list(std::move(subjects))].push_back(target);
  Strings lines;
  if (targets_with.size() == 1) return lines;
  for (auto& [subjects, names] : targets_with)
    lines.push_back(brief_list(std::move(names)) + ": " + subjects);
  std::sort(lines.begin(), lines.end(), natural_less);
  return lines;
}

Strings FindingGroup::hardware() const {
  const bool several_targets = targets().size() > 1;
  Strings lines;
  for (const Finding* finding : findings) {
    if (finding->hardware.empty()) continue;
    const std::string name(trim((several_targets ? finding->target : "") + " " + finding->subject));
    const bool named = findings.size() > 1 && !name.empty();
    lines.push_back(fmt::format("Hardware{}: {}", named ? " of " + name : "", join(finding->hardware, "; ")));
  }
  return lines;
}

std::string FindingGroup::consequence() const {
  const std::string name = whose(*this, &Finding::consequence);
  const std::string& text = first().consequence;
  return name.empty() || text.empty() ? text : fmt::format("For {}: {}", name, text);
}

std::string FindingGroup::comparison() const {
  const Finding& finding = first();
  if (finding.expected.empty()) return "";
  const std::string name = whose(*this, &Finding::observed);
  return fmt::format("Observed {}{}; expected {}{}.", finding.observed, name.empty() ? "" : " for " + name,
                     finding.expected, finding.basis.empty() ? "" : " (" + finding.basis + ")");
}

std::string FindingGroup::fix_heading() const {
  const Finding& finding = first();
  const std::string name = whose(*this, &Finding::fix);
  return fmt::format("{}{}{}:", finding.status == Status::unknown ? "To see it" : "Fix",
                     finding.owner ? fmt::format(" ({})", name_of(*finding.owner)) : "",
                     name.empty() ? "" : ", shown for " + name);
}

std::vector<FindingGroup> causes(const Report& report) {
  const auto cause_of = [&](const Finding& finding) {
    return std::tuple(std::string_view(finding.check), finding.status, likeness(finding, report));
  };
  std::vector<FindingGroup> groups = transformed(
      group_by(report.findings, cause_of), [](const auto& group) { return FindingGroup{group.second}; });
  // That a pod was not reached adds nothing to the finding that says why it does not run.
  std::set<std::string_view> unreached;
  std::set<std::string_view> explained;
  for (const TargetOutline& target : report.targets) {
    if (!target.reached && target.kind == TargetKind::pod) unreached.insert(target.name);
  }
  for (const Finding& finding : report.findings) {
    if (is_fault(finding.status) && finding.check != kTargetReach.id && unreached.contains(finding.target))
      explained.insert(finding.target);
  }
  for (FindingGroup& group : groups) {
    if (group.first().check != kTargetReach.id) continue;
    std::erase_if(group.findings, [&](const Finding* finding) {
      return explained.contains(finding->target) &&
             contains_any(finding->summary, {"is not running", "is being deleted"});
    });
  }
  std::erase_if(groups, [](const FindingGroup& group) { return group.findings.empty(); });
  return groups;
}

Strings nodes_of_pods(const Strings& names, const Report& report) {
  const std::set<std::string_view> wanted(names.begin(), names.end());
  const auto is_wanted = [&](const TargetOutline& target) {
    return target.kind == TargetKind::pod && !target.node.empty() && wanted.contains(target.name);
  };
  return transformed(pointers_where(report.targets, is_wanted), &TargetOutline::node);
}

std::string describe_targets(const Strings& names, const Report& report) {
  if (names.size() > 1 && names.size() == report.targets.size()) {
    return (names.size() == 2 ? "both " + std::string(noun_for(report.targets)) + "s"
                              : "all " + count_of(names.size(), noun_for(report.targets)));
  }
  const std::string group = names.size() > 1 ? describe_group(names, report) : "";
  std::string who = group.empty() ? brief_list(names) : group;
  Strings nodes = nodes_of_pods(names, report);
  if (nodes.empty()) return who;
  const bool one_node = all_of(nodes, [&](const auto& node) { return node == nodes[0]; });
  return fmt::format("{} ({} {})", who, one_node ? "node" : "nodes", brief_list(std::move(nodes)));
}

std::string headline(const Report& report) {
  if (report.targets.empty()) return "";
  size_t unreached = 0;
  Strings traits;
  std::set<double> rates;
  for (const TargetOutline& target : report.targets) {
    unreached += target.reached ? 0 : 1;
    for (const DeviceOutline& rail : target.rails) {
      if (!rail.fabric.empty()) add_unique(traits, rail.fabric);
      if (rail.gbps) rates.insert(*rail.gbps);
    }
  }
  if (rates.size() == 1) traits.push_back(format_gbps(*rates.begin()));
  if (rates.size() > 1) {
    traits.push_back(fmt::format("{} to {}", format_gbps(*rates.begin()), format_gbps(*rates.rbegin())));
  }
  std::string line = report.targets.size() == 1 ? describe_targets({report.targets[0].name}, report)
                                                : count_of(report.targets.size(), noun_for(report.targets));
  if (unreached == report.targets.size()) return line + ", not reached";
  if (unreached > 0) line += fmt::format(" ({} not reached)", unreached);
  line += fmt::format(", {}, {}", counted(report, &TargetOutline::gpus, &TargetOutline::gpus_seen, "GPU"),
                      counted(report, &TargetOutline::rails, &TargetOutline::rails_seen, "rail"));
  return traits.empty() ? line : fmt::format("{} ({})", line, join(traits, ", "));
}

std::vector<Strings> role_rows(const Report& report) {
  const auto groups = pod_groups(report);
  if (report.command != "check" || groups.size() < 2 || std::get<0>(groups.front().first)) return {};
  NameMap<Status> worst;
  for (const Finding& finding : report.findings) {
    if (is_fault(finding.status) && worst[finding.target] != Status::fail)
      worst[finding.target] = finding.status;
  }
  std::vector<Strings> rows{{"Model", "Role", "Namespace", "Targets", "Result"}};
  for (const auto& [key, members] : groups) {
    std::map<int, Strings> names;  // by their place in the list below
    for (const TargetOutline* target : members) {
      const Status* status = lookup(worst, target->name);
      if (status != nullptr && *status == Status::fail) {
        names[0].push_back(target->name);
      } else if (!target->reached || status != nullptr) {
        names[target->reached ? 2 : 1].push_back(target->name);
      }
    }
    constexpr std::array kResults{"failed", "not reached", "with warnings"};
    Strings results;
    for (const auto& [place, which] : names) {
      const std::string_view result = kResults.at(static_cast<size_t>(place));
      results.push_back(which.size() == members.size()
                            ? fmt::format("{} {}", which.size(), result)
                            : fmt::format("{} {} ({})", which.size(), result, list_of(fold_names(which), 2)));
    }
    const TargetOutline& first = *members.front();
    rows.push_back({first.model.value_or("-"), first.role.value_or("-"), first.kube_namespace.value_or("-"),
                    std::to_string(members.size()),
                    results.empty() ? "no fault found" : join(results, ", ")});
  }
  return rows;
}

std::string tally(const std::vector<FindingGroup>& causes) {
  std::map<Status, size_t> counts;
  std::set<std::string_view> passed;
  std::set<std::string_view> faulted;
  for (const FindingGroup& cause : causes) {
    const Finding& finding = cause.first();
    ++counts[finding.status];
    if (finding.status == Status::pass) passed.insert(finding.check);
    if (is_fault(finding.status)) faulted.insert(finding.check);
  }
  std::erase_if(passed, [&](std::string_view check) { return faulted.contains(check); });
  std::string line =
      fmt::format("{} failed, {}, {} unknown, {} passed", counts[Status::fail],
                  count_of(counts[Status::warn], "warning"), counts[Status::unknown], passed.size());
  if (counts[Status::info] > 0) line += fmt::format(", {}", count_of(counts[Status::info], "note"));
  if (counts[Status::skip] > 0) line += fmt::format(", {} skipped", counts[Status::skip]);
  return line;
}

std::vector<Strings> timeline_rows(const Report& report) {
  return transformed(report.timeline, [&](const IncidentStep& step) {
    std::string when = step.time;
    if (step.seconds && &step != &report.timeline.front())
      when = fmt::format("{:+.0f} s", std::round(*step.seconds) + 0.0);
    const size_t others = step.targets.size() - std::min<size_t>(step.targets.size(), 1);
    const std::string where =
        others > 0 ? fmt::format("{} and {} more", step.targets.front(), others) : join(step.targets, "");
    return Strings{when, where, step.summary, step.place};
  });
}

Strings other_unverified(const Report& report) {
  std::set<std::string> shown;
  for (const Finding& finding : report.findings) {
    if (finding.check == kTargetReach.id) shown.insert(finding.target + ": " + finding.summary);
  }
  return filtered(report.unverified, [&](const std::string& reason) { return !shown.contains(reason); });
}

}  // namespace railcheck::render
