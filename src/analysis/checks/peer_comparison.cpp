#include "analysis/checks/peer_comparison.h"

#include "analysis/topology/devices.h"

namespace railcheck::checks {
namespace {

// Targets are alike if they have the same model of GPU, or without GPUs the same model of rail.
std::string kind_of_machine(const CheckContext& context) {
  if (!context.topology.gpus.empty()) {
    const Gpu* gpu = find_where(context.topology.gpus, [](const Gpu& of) { return !of.model.empty(); });
    return gpu == nullptr ? "GPU" : gpu->pci != nullptr ? analysis::model_name(*gpu->pci) : gpu->model;
  }
  const Nics rails = context.topology.rails();
  return rails.empty() ? "" : analysis::model_name(context.host, *rails.front()->device) + " rails";
}

// Of two values that tie, the greater.
Consensus consensus_of(const std::vector<Ballot>& ballots) {
  NameMap<Consensus> tallies;
  NameMap<bool> voted;
  for (const Ballot& ballot : ballots) {
    if (!voted.emplace(ballot.context->host.machine_id(), true).second) continue;
    Consensus& tally = tallies[ballot.value];
    tally.example = &ballot;
    ++tally.machines;
  }
  Consensus best;
  for (const auto& [value, tally] : tallies) {
    const bool ties = tally.machines == best.machines && tally.example->amount >= best.example->amount;
    if (tally.machines > best.machines || ties) best = tally;
  }
  best.all_machines = voted.size();
  return best;
}

Finding filled(const Ballot& ballot, const Consensus& consensus, Finding finding) {
  const std::string& usual = consensus.example->value;
  finding.target = ballot.context->host.target.name;
  finding.subject = ballot.nic != nullptr ? ballot.nic->name : "";
  finding.summary =
      fmt::format("{}has {}; {} {} {}", ballot.nic != nullptr ? finding.subject + " " : "", ballot.value,
                  count_of(consensus.machines, "host"), consensus.machines == 1 ? "has" : "have", usual);
  finding.observed = ballot.value;
  finding.expected = usual;
  finding.basis = fmt::format("{} of {} like machines", consensus.machines, consensus.all_machines);
  finding.reproduce = ballot.evidence.command;
  finding.reproduce_shows = ballot.evidence.shows;
  if (!finding.owner) finding.owner = Owner::node;
  return finding;
}

}  // namespace

void PeerComparison::cast(const std::string& among, Ballot ballot) {
  const std::string kind = kind_of_machine(*ballot.context);
  if (ballot.value.empty() || kind.empty()) return;
  const std::string rail = ballot.nic != nullptr ? ballot.nic->rail : "";
  electorates_[fmt::format("{}\n{}\n{}", kind, rail, among)].push_back(std::move(ballot));
}

Findings PeerComparison::count(std::string_view agreement, const Dissent& dissent, size_t quorum) const {
  Findings found;
  bool held = false;
  bool split = false;
  for (const auto& [key, ballots] : electorates_) {
    const Consensus consensus = consensus_of(ballots);
    if (consensus.all_machines < quorum) continue;
    held = true;
    for (const Ballot& ballot : ballots) {
      if (ballot.value == consensus.example->value) continue;
      split = true;
      if (!consensus.holds() && quorum == kQuorum) continue;
      if (std::optional<Finding> finding = dissent(ballot, consensus))
        found.push_back(filled(ballot, consensus, *finding));
    }
  }
  if (held && !split) found.push_back(passed(std::string(agreement)));
  return found;
}

}  // namespace railcheck::checks
