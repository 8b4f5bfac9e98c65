#include "analysis/grading/judge.h"

#include <cmath>
#include <limits>

#include "base/units.h"

namespace railcheck::analysis {
namespace {

// Smaller messages, or fewer in flight, are bound by the message rate and not by the link.
constexpr uint64_t kLineRateBytes = 64 * kKiB;
constexpr int kLineRateDepth = 8;
// With both directions loaded, acknowledgements and PCIe read requests compete with the data.
constexpr double kBidirectionalShare = 0.9;
constexpr double kMarginalBand = 1.04;
// Loss makes a figure erratic, so it may pass by chance. Congestion on a lossy fabric stays far below this.
constexpr double kHarmfulLoss = 0.002;
constexpr int kUsualMtu = 1024;
// TCP's round trip varies with the CPUs' sleep states, so only a wide gap means anything.
constexpr double kTcpLatencyFactor = 4;
constexpr double kTcpLatencySlackUsec = 500;

constexpr double kNoLimit = std::numeric_limits<double>::infinity();

Grade against(double gbps, double expected, double ratio, Grade grade) {
  grade.expected = expected;
  if (gbps < expected * ratio) grade.symptom = Symptom::slow;
  grade.marginal = grade.symptom == Symptom::none && gbps < expected * ratio * kMarginalBand;
  return grade;
}

double share_of_due(const Sample& sample) {
  const std::optional<double> figure = sample.figure();
  if (!figure || !sample.grade.expected || *figure <= 0) return 0;
  return sample.series.metric == Metric::latency ? *sample.grade.expected / *figure
                                                 : *figure / *sample.grade.expected;
}

// Large messages that die where small ones pass, and where no other large ones did.
bool is_black_hole(const Trial& trial, const Sample& died) {
  const auto passed = [&](bool small) {
    return std::any_of(trial.samples.begin(), trial.samples.end(), [&](const Sample& sample) {
      return !sample.reading.error && sample.series.small() == small;
    });
  };
  return !died.series.small() && passed(true) && !passed(false);
}

// The better of the two middle votes, never their mean: with half the ports slow, it is still a healthy
// one's.
double usual_figure(std::vector<double> votes, Metric metric) {
  std::sort(votes.begin(), votes.end());
  return votes[(metric == Metric::latency ? votes.size() - 1 : votes.size()) / 2];
}

}  // namespace

bool Sample::informative() const {
  return !reading.error || reading.error == FlowError::dead || reading.error == FlowError::corrupt;
}

std::optional<double> Sample::figure() const {
  if (reading.error || series.metric == Metric::reach) return std::nullopt;
  return series.metric == Metric::latency ? reading.usec : reading.gbps;
}

const Sample* Trial::worst() const {
  const Sample* worst = nullptr;
  for (const Sample& sample : samples) {
    if (!sample.informative()) continue;
    if (worst == nullptr || sample.grade.symptom > worst->grade.symptom ||
        (sample.grade.symptom == worst->grade.symptom && share_of_due(sample) < share_of_due(*worst))) {
      worst = &sample;
    }
  }
  return worst;
}

Judge::PathKind Judge::kind_of(Path path) const {
  const Port& from = layout_.ports[path.from];
  const Port& to = layout_.ports[path.to];
  const double limit =
      std::min({from.ceiling.link_gbps.value_or(kNoLimit), to.ceiling.link_gbps.value_or(kNoLimit),
                from.ceiling.pcie_gbps.value_or(kNoLimit), to.ceiling.pcie_gbps.value_or(kNoLimit)});
  return {std::isinf(limit) ? 0 : static_cast<int>(limit), from.software || to.software,
          from.side_channel || to.side_channel, from.node == to.node, from.gpu_memory || to.gpu_memory};
}

// Each port votes with its best figure in each direction. A median over flows would not do: in a small fleet
// most flows touch the one slow node.
void Judge::learn_peers(const std::vector<Trial>& trials) {
  std::map<std::pair<Series, PathKind>, std::vector<double>> votes;
  for (const Trial& trial : trials) {
    const PathKind kind = kind_of(trial.path);
    for (const Sample& sample : trial.samples) {
      const std::optional<double> figure = sample.figure();
      if (!figure) continue;
      std::vector<double>& best = votes[{sample.series, kind}];
      best.resize(2 * layout_.ports.size());
      for (const size_t voter : {2 * trial.path.from, 2 * trial.path.to + 1}) {
        const bool better =
            sample.series.metric == Metric::latency ? *figure < best[voter] : *figure > best[voter];
        if (best[voter] == 0 || better) best[voter] = *figure;
      }
    }
  }
  medians_.clear();
  for (auto& [key, best] : votes) {
    std::erase(best, 0.0);
    const bool several_flows = best.size() > 2;
    if (several_flows) medians_[key] = usual_figure(std::move(best), key.first.metric);
  }
}

std::optional<double> Judge::peers(Path path, Series series) const {
  const auto found = medians_.find({series, kind_of(path)});
  return found == medians_.end() ? std::nullopt : std::optional(found->second);
}

Grade Judge::hardware_bandwidth(Path path, const Sample& sample) const {
  const Ceiling& from = layout_.ports[path.from].ceiling;
  const Ceiling& to = layout_.ports[path.to].ceiling;
  if (conditions_.tcp || !from.link_gbps || !to.link_gbps) return {};

  const auto usable_link = [&](const Ceiling& end) {  // one queue pair stays on one member of a bond
    const int members = std::max(end.bond_members, 1);
    return *end.link_gbps * std::min(conditions_.queue_pairs.value_or(members), members) / members;
  };
  const double link = std::min(usable_link(from), usable_link(to));
  const int mtu =
      sample.reading.path_mtu.value_or(std::min(from.mtu.value_or(kUsualMtu), to.mtu.value_or(kUsualMtu)));
  const double wire = link * mtu / (mtu + std::max(from.header_bytes, to.header_bytes));
  const double pcie = std::min(from.pcie_gbps.value_or(kNoLimit), to.pcie_gbps.value_or(kNoLimit));

  Grade grade{.expected = std::min(wire, pcie)};
  grade.basis = pcie < wire
                    ? "the PCIe path to the buffer"
                    : fmt::format("the {} link, less packet headers at MTU {}", format_gbps(link), mtu);
  if (conditions_.bidirectional) {
    *grade.expected *= kBidirectionalShare;
    grade.basis += ", less a tenth with both directions loaded";
  }
  return grade;
}

Grade Judge::grade_bandwidth(Path path, const Sample& sample) const {
  const double gbps = *sample.reading.gbps;
  const bool fills_link =
      sample.series.bytes >= kLineRateBytes && conditions_.depth.value_or(kLineRateDepth) >= kLineRateDepth;
  const std::optional<double> declared = conditions_.tcp ? policy_.tcp_gbps : policy_.expect_gbps;
  if (declared && fills_link && !layout_.ports[path.from].side_channel) {
    return against(gbps, *declared, policy_.pass_ratio, {.basis = "the policy"});
  }

  Grade grade = fills_link ? hardware_bandwidth(path, sample) : Grade{};
  if (const std::optional<double> expected = grade.expected) {
    grade = against(gbps, *expected, policy_.pass_ratio, std::move(grade));
  }
  // Peers also catch a port whose reported rate is only a lower bound.
  const std::optional<double> usual = peers(path, sample.series);
  if (usual && (!grade.expected || (grade.symptom == Symptom::none && gbps < *usual * policy_.peer_ratio))) {
    return against(gbps, *usual, policy_.peer_ratio, {.by_peers = true, .basis = "the median of its peers"});
  }
  return grade;
}

Grade Judge::grade_latency(Path path, const Sample& sample) const {
  if (layout_.ports[path.from].software || layout_.ports[path.to].software || !sample.series.small())
    return {};
  Grade grade;
  if (conditions_.tcp) {
    const std::optional<double> usual = peers(path, sample.series);
    if (!usual) return {};
    grade = {.by_peers = true,
             .expected = *usual * kTcpLatencyFactor + kTcpLatencySlackUsec,
             .basis = "four times the median of its peers, and 0.5 ms"};
  } else if (sample.series.verb == Verb::read) {
    grade = {.expected = 2 * policy_.latency_usec, .basis = "the policy's limit, doubled for a round trip"};
  } else {
    grade = {.expected = policy_.latency_usec, .basis = "the policy's limit"};
  }
  if (*sample.reading.usec > *grade.expected) grade.symptom = Symptom::late;
  return grade;
}

void Judge::grade(Trial& trial) const {
  for (Sample& sample : trial.samples) {
    if (sample.reading.error == FlowError::corrupt) {
      sample.grade = {.symptom = Symptom::corrupt};
    } else if (sample.reading.error == FlowError::dead) {
      sample.grade = {.symptom = is_black_hole(trial, sample) ? Symptom::black_hole : Symptom::dead};
    } else if (sample.figure()) {
      sample.grade = sample.series.metric == Metric::latency ? grade_latency(trial.path, sample)
                                                             : grade_bandwidth(trial.path, sample);
      if (sample.series.metric == Metric::bandwidth && trial.loss >= kHarmfulLoss) {
        sample.grade = {.symptom = Symptom::slow,
                        .lossy = true,
                        .expected = sample.grade.expected,
                        .basis = sample.grade.basis};
      }
    }
  }
}

bool Judge::keeps_up(const Sample& sample, const Sample& reference) const {
  const std::optional<double> own = sample.figure();
  const std::optional<double> other = reference.figure();
  if (!own || !other) return false;
  return sample.series.metric == Metric::latency ? *own <= *other * kTcpLatencyFactor
                                                 : *own >= *other * policy_.peer_ratio;
}

}  // namespace railcheck::analysis
