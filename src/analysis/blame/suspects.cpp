#include "analysis/blame/suspects.h"

#include <cmath>

#include "analysis/blame/one_way.h"
#include "base/text.h"
#include "base/units.h"

namespace railcheck::analysis {
namespace {

constexpr size_t kMostPathsListed = 12;
constexpr size_t kMostCountersListed = 6;
constexpr uint64_t kPingsLostInOutage = 3;

// The first port that a part within one node stands for.
const Port& port_of(const Layout& layout, const Part& part) {
  if (part.scope == Scope::path || part.scope == Scope::port) return layout.ports[part.first];
  const size_t Port::* owner = part.scope == Scope::nic      ? &Port::physical
                               : part.scope == Scope::target ? &Port::target
                                                             : &Port::node;
  return *find_where(layout.ports, [&](const Port& port) { return port.*owner == part.first; });
}

std::string on_rail(const Layout& layout, size_t rail) {
  return rail == kNone ? "" : " on " + layout.rails[rail];
}

std::string speed_words(double share) {
  if (std::abs(share - 0.5) <= 0.05) return "half speed";
  if (share < 0.01) return "under 1% of the expected speed";
  return fmt::format("{}% of the expected speed", std::lround(share * 100));
}

// What a measurement that did not fail came to.
std::string result_text(const Sample& sample) {
  const std::optional<Delivery>& delivery = sample.reading.delivery;
  if (!sample.grade.lossy || !delivery) return figure_text(sample.series, *sample.figure());
  return fmt::format("{} of {} lost ({:.1f}%)", delivery->lost(), count_of(delivery->sent, "ping"),
                     delivery->loss() * 100);
}

// One cause, with the measurements behind it.
class CauseReport {
 public:
  CauseReport(const RetestPlanner& planner, const Cause& cause, const Wording& wording)
      : planner_(planner), layout_(planner.layout()), cause_(cause), wording_(wording) {
    if (const std::optional<Part> blocked = blocked_direction(planner, cause)) {
      cause_.part = *blocked;
      one_way_block_ = true;
    }
    std::vector<size_t> typical = cause.observations;
    const auto rank = [&](size_t index) {
      const Observation& seen = planner.observations()[index];
      return std::tuple(seen.symptom != cause.symptom, !covers(layout_, cause.part, seen.path),
                        !seen.retested);
    };
    const auto best = rank(*std::min_element(typical.begin(), typical.end(),
                                             [&](size_t a, size_t b) { return rank(a) < rank(b); }));
    std::erase_if(typical, [&](size_t index) { return rank(index) != best; });
    sort_by(typical, [&](size_t index) { return planner.observations()[index].share; });
    example_ = typical[typical.size() / 2];
    add_up_counters();
  }

  Finding finding() const {
    Finding finding{.check = check_id(), .status = status(), .target = target(), .subject = subject()};
    const std::string name = part_name(layout_, cause_.part);
    const bool named_after_target = !finding.target.empty() && name.starts_with(finding.target + " ");
    finding.summary =
        fmt::format("{} {}", named_after_target ? name.substr(finding.target.size() + 1) : name, behaviour());
    if (cause_.part.scope == Scope::nic || cause_.part.scope == Scope::port) {
      finding.summary += fmt::format(" ({})", layout_.rails[port_of(layout_, cause_.part).rail]);
    }
    const Sample& sample = example();
    if (sample.figure()) {
      finding.observed = result_text(sample);
      if (sample.grade.expected) finding.expected = figure_text(sample.series, *sample.grade.expected);
      finding.basis = sample.grade.basis;
    } else {
      finding.observed = sample.reading.message;
    }
    finding.consequence = consequence(finding);
    finding.fix = advice();
    if (cause_.alternatives.empty() && cause_.part.scope != Scope::fabric) finding.owner = owner();
    return finding;
  }

  Suspect suspect() const {
    Suspect suspect{.kind = kind(),
                    .target = target(),
                    .subject = subject(),
                    .summary = fmt::format("{} {}", part_name(layout_, cause_.part), behaviour())};
    for (const Part& part : cause_.alternatives) add_unique(suspect.alternatives, part_name(layout_, part));
    suspect.evidence = retest_evidence();
    for (size_t index = 0; index < std::min(counters_.size(), kMostCountersListed); ++index) {
      const CounterChange& change = counters_[index];
      suspect.evidence.push_back(fmt::format("{} {}: {} +{}: {}", change.target, change.device,
                                             change.counter, change.delta, change.meaning));
    }
    return suspect;
  }

  const std::vector<CounterChange>& counters() const { return counters_; }

 private:
  const Sample& example() const { return *planner_.history(example_).decisive->worst(); }
  Path example_path() const { return planner_.observations()[example_].path; }

  void add_up_counters() {
    for (const size_t index : cause_.observations) {
      for (const Trial* trial : planner_.history(index).trials) {
        if (trial->worst()->grade.symptom == Symptom::none) continue;
        for (const CounterChange& change : trial->counters) add_counter(change);
      }
    }
    const std::string own = target();
    std::stable_partition(counters_.begin(), counters_.end(),
                          [&](const CounterChange& change) { return change.target == own; });
  }

  void add_counter(const CounterChange& change) {
    CounterChange* known = find_where(counters_, [&](const CounterChange& other) {
      return other.target == change.target && other.device == change.device &&
             other.counter == change.counter;
    });
    if (known == nullptr) return counters_.push_back(change);
    known->delta += change.delta;
    known->seconds += change.seconds;
  }

  bool loses_packets() const {
    return cause_.symptom == Symptom::slow && find_where(cause_.observations, [&](size_t index) {
                                                return planner_.history(index).decisive->worst()->grade.lossy;
                                              }) != nullptr;
  }

  FindingId check_id() const {
    if (!wording_.why_rails_cross.empty() && cause_.symptom == Symptom::dead) return kTestCrossRail;
    switch (cause_.symptom) {
      case Symptom::corrupt:
        return kTestIntegrity;
      case Symptom::dead:
        return kTestReachability;
      case Symptom::black_hole:
        return kTestMtu;
      case Symptom::slow:
        return loses_packets() ? kTestLoss : kTestBandwidth;
      default:
        return kTestLatency;
    }
  }

  // TCP is bound by the CPUs, so being slower than its peers proves little.
  Status status() const {
    const bool mild = cause_.symptom == Symptom::late || (wording_.tcp && example().grade.by_peers);
    return mild || !planner_.confirmed(cause_) ? Status::warn : Status::fail;
  }

  SuspectKind kind() const {
    switch (cause_.part.scope) {
      case Scope::path:
        return SuspectKind::path;
      case Scope::port:
      case Scope::nic:
        return SuspectKind::nic;
      case Scope::target:
      case Scope::node:
        return SuspectKind::node;
      case Scope::boundary:
      case Scope::group:
        return SuspectKind::boundary;
      case Scope::rail:
        return SuspectKind::rail;
      default:
        return SuspectKind::fabric;
    }
  }

  Owner owner() const {
    if (cause_.part.scope == Scope::port || cause_.part.scope == Scope::target) return Owner::pod;
    const bool on_node = cause_.part.scope == Scope::nic || cause_.part.scope == Scope::node;
    return on_node && cause_.symptom != Symptom::black_hole ? Owner::node : Owner::switch_;
  }

  std::string target() const {
    return cause_.part.scope > Scope::node ? "" : layout_.targets[port_of(layout_, cause_.part).target];
  }

  std::string subject() const {
    const Part& part = cause_.part;
    if (part.scope <= Scope::nic) return port_of(layout_, part).device;
    if (part.scope <= Scope::node) return layout_.nodes[port_of(layout_, part).node];
    if (part.scope == Scope::rail)
      return layout_.rails[part.first] + (part.second == kNone ? "" : " and " + layout_.rails[part.second]);
    if (part.scope > Scope::rail) return "fabric";
    return (part.first == kNone ? "all groups" : layout_.groups[part.first]) + on_rail(layout_, part.second);
  }

  std::string behaviour() const {
    const bool one_way = cause_.part.scope != Scope::path && cause_.part.direction != Direction::both;
    const auto verb = [&](std::string_view otherwise) -> std::string_view {
      if (!one_way) return otherwise;
      return cause_.part.direction == Direction::sending ? "sends" : "receives";
    };
    std::string words;
    switch (cause_.symptom) {
      case Symptom::corrupt:
        words = fmt::format("{} corrupt data", verb("carries"));
        break;
      case Symptom::dead:
        words = fmt::format("{} no traffic", verb("carries"));
        break;
      case Symptom::black_hole:
        words = fmt::format("{} small packets, but not full-size ones", verb("passes"));
        break;
      case Symptom::slow:
        words =
            loses_packets()
                ? fmt::format("loses packets{}", one_way ? fmt::format(" that it {}", verb("")) : "")
                : fmt::format("{} at {}", verb("runs"), speed_words(planner_.observations()[example_].share));
        break;
      default:
        words = fmt::format("{} a latency of {}", one_way ? fmt::format("{} with", verb("")) : "has",
                            figure_text(example().series, *example().figure()));
    }
    if (!wording_.why_rails_cross.empty()) words += " across rails";
    return wording_.test == "rdma" ? words : fmt::format("{} in the {} test", words, wording_.test);
  }

  std::string consequence(const Finding& finding) const {
    std::string text = fmt::format("From {} to {}: {}", layout_.name(example_path().from),
                                   layout_.name(example_path().to), finding.observed);
    if (!finding.expected.empty()) text += fmt::format(", against {} ({})", finding.expected, finding.basis);
    text += ".";
    if (one_way_block_) text += " The packet counters show that the other direction works.";
    if (cause_.observations.size() > 1)
      text += fmt::format(" This fault explains {} bad paths.", cause_.observations.size());
    if (!wording_.why_rails_cross.empty())
      text += fmt::format(" Traffic has to cross rails: {}.", wording_.why_rails_cross);
    if (!planner_.confirmed(cause_)) text += " No retest has confirmed the fault.";
    return text;
  }

  std::string advice() const {
    if (cause_.symptom == Symptom::corrupt)
      return "take the node out of service, and replace the NIC or its cable";
    if (cause_.symptom == Symptom::black_hole) {
      return "raise the MTU of every switch port on the path to the NICs' MTU, or lower the NICs' MTU";
    }
    if (one_way_block_)
      return "look for an access list, a firewall rule or a missing route in that direction";
    if (!wording_.why_rails_cross.empty())
      return "route the rails' subnets to each other, on the switches and on the nodes";
    if (cause_.symptom == Symptom::late)
      return "check the CPU governor, the NUMA placement and the number of hops";
    if (cause_.symptom == Symptom::dead && wording_.tcp)
      return "check the routes, firewalls and network policies between the two ends";
    if (!cause_.alternatives.empty())
      return "test more nodes, and all their rails, to tell the candidates apart; check cables and switch "
             "ports at both ends";
    switch (kind()) {
      case SuspectKind::nic:
        return cause_.symptom == Symptom::dead ? "check the NIC's cable, and its switch port's state and VLAN"
                                               : "check the NIC's cable, optics and switch port; run "
                                                 "`railcheck check` to check its PCIe link";
      case SuspectKind::node:
        return "run `railcheck check` on this node and a healthy one together, which reports how they differ";
      case SuspectKind::fabric:
        return "run `railcheck check`, and look for a setting that all nodes share: the GID, traffic class, "
               "MTU or PCIe settings";
      case SuspectKind::path:
        return "check the switch links that this pair's packets are hashed onto; both NICs work with other "
               "partners";
      default:
        return "check the switches and uplinks that these paths share";
    }
  }

  Strings retest_evidence() const {
    Strings results;
    for (const size_t index : cause_.observations) {
      const History& history = planner_.history(index);
      const Sample& sample = *history.decisive->worst();
      const Path path = history.decisive->path;
      if (history.confirmations == 0) continue;
      results.push_back(fmt::format("{} to {}, {}", layout_.name(path.from), layout_.name(path.to),
                                    sample.figure() ? result_text(sample) : "failed"));
    }
    if (results.empty()) return {};
    if (results.size() > 3) results.resize(3);
    return {"retested alone: " + join(results, "; ")};
  }

  const RetestPlanner& planner_;
  const Layout& layout_;
  Cause cause_;
  const Wording& wording_;
  bool one_way_block_ = false;
  size_t example_ = 0;
  std::vector<CounterChange> counters_;
};

// Many single paths with one symptom read better as one cause, and usually are: a bad link among several
// uplinks.
std::vector<Cause> gather_scattered(const std::vector<Cause>& causes) {
  std::map<Symptom, size_t> paths;
  for (const Cause& cause : causes) paths[cause.symptom] += cause.part.scope == Scope::path ? 1 : 0;
  std::vector<Cause> gathered;
  std::map<Symptom, size_t> scatter;
  for (const Cause& cause : causes) {
    if (cause.part.scope != Scope::path || paths[cause.symptom] <= kMostPathsListed) {
      gathered.push_back(cause);
      continue;
    }
    const auto [entry, is_new] = scatter.try_emplace(cause.symptom, gathered.size());
    if (is_new) gathered.push_back({{Scope::scatter, paths[cause.symptom]}, cause.symptom});
    append(gathered[entry->second].observations, cause.observations);
  }
  return gathered;
}

void report_intermittent(const RetestPlanner& planner, const Wording& wording, Report& report) {
  const Layout& layout = planner.layout();
  Strings failed;
  size_t slow = 0;
  for (size_t index = 0; index < planner.observations().size(); ++index) {
    const Observation& seen = planner.observations()[index];
    const Symptom outlived = planner.history(index).outlived;
    if (seen.symptom != Symptom::none || outlived == Symptom::none) continue;
    // The test's other flows can slow a path, but pings are too few to cause loss.
    const auto lost_several = [](const Trial* trial) {
      return trial->samples.front().reading.delivery && trial->gaps >= kPingsLostInOutage;
    };
    if (outlived <= Symptom::slow && !any_of(planner.history(index).trials, lost_several)) {
      ++slow;
    } else {
      failed.push_back(fmt::format("{} to {}", layout.name(seen.path.from), layout.name(seen.path.to)));
    }
  }
  if (slow > 0) {
    report.notes.push_back(fmt::format("{}: {} fell short at first, but not when retested alone.",
                                       wording.test, count_of(slow, "path")));
  }
  if (failed.empty()) return;
  report.findings.push_back(
      {.check = kTestIntermittent,
       .status = Status::warn,
       .subject = wording.test,
       .summary = fmt::format("{} failed once in the {} test, and then passed",
                              count_of(failed.size(), "path"), wording.test),
       .consequence = list_of(failed, 4) + ".",
       .fix = "run `railcheck test --soak 10m` on the same targets, which finds a link that flaps"});
}

}  // namespace

std::string figure_text(const Series& series, double figure) {
  return series.metric == Metric::latency ? format_number(figure) + " us" : format_gbps(figure);
}

std::string part_name(const Layout& layout, const Part& part) {
  switch (part.scope) {
    case Scope::path: {
      const size_t rail =
          layout.crosses_rails({part.first, part.second}) ? kNone : layout.ports[part.first].rail;
      const bool both = part.direction == Direction::both;
      return fmt::format("the path {} {} {} {}{}", both ? "between" : "from", layout.name(part.first),
                         both ? "and" : "to", layout.name(part.second), on_rail(layout, rail));
    }
    case Scope::port:
    case Scope::nic:
      return layout.targets[port_of(layout, part).target] + " " + port_of(layout, part).device;
    case Scope::target:
      return "every NIC of " + layout.targets[part.first];
    case Scope::node:
      return "every NIC of " + layout.nodes[part.first];
    case Scope::boundary:
      return (part.first == kNone ? "every boundary between groups"
                                  : "the boundary of " + layout.groups[part.first]) +
             on_rail(layout, part.second);
    case Scope::group:
      return "all of " + layout.groups[part.first] + on_rail(layout, part.second);
    case Scope::rail:
      return part.second == kNone ? layout.rails[part.first]
                                  : fmt::format("the route between {} and {}", layout.rails[part.first],
                                                layout.rails[part.second]);
    case Scope::scatter:
      return fmt::format("each of {} paths with no NIC, node or rail in common", part.first);
    default:
      return "the whole fabric";
  }
}

void report_causes(RetestPlanner& planner, const Wording& wording, Report& report) {
  size_t unconfirmed = 0;
  for (const Cause& cause : gather_scattered(planner.causes())) {
    const CauseReport described(planner, cause, wording);
    report.findings.push_back(described.finding());
    append(report.counters, described.counters());
    if (planner.confirmed(cause)) {
      report.suspects.push_back(described.suspect());
    } else {
      ++unconfirmed;
    }
  }
  if (unconfirmed > 0) {
    report.unverified.push_back(fmt::format("{}: retests neither confirmed nor cleared {}", wording.test,
                                            count_of(unconfirmed, "possible fault")));
  }
  report_intermittent(planner, wording, report);
}

}  // namespace railcheck::analysis
