#include "control/fleet/discovery.h"

#include <set>

#include "base/file.h"
#include "base/process.h"
#include "control/fleet/hosts.h"
#include "control/fleet/kubectl.h"

namespace railcheck::fleet {
namespace {

Result<std::vector<Target>> named_targets(const Selection& selection) {
  std::vector<Target> targets;
  for (const std::string& list : selection.hosts)
    append(targets, TRY(with_context("--host", parse_host_list(list))));
  for (const std::string& path : selection.hostfiles) {
    const std::string text = TRY(read_input(path));
    append(targets, TRY(with_context(path, parse_hostfile(text))));
  }
  if (selection.slurm) {
    append(targets,
           TRY(with_context("--slurm", slurm_nodes(own_variable("SLURM_JOB_NODELIST").value_or("")))));
  }
  for (const std::string& folder : selection.roots)
    targets.push_back(TRY(with_context("--root", tree_target(folder))));
  return targets;
}

}  // namespace

Result<std::vector<Candidate>> discover(const Selection& selection, const Trace& trace) {
  std::vector<Target> named = TRY(named_targets(selection));
  std::vector<Candidate> candidates;
  if (selection.names_pods()) candidates = TRY(Kubectl(selection, trace).find_pods());
  std::set<std::pair<TargetKind, std::string>> seen;
  for (Target& target : named) {
    if (seen.emplace(target.kind, target.address).second) candidates.push_back({.target = std::move(target)});
  }
  return candidates;
}

}  // namespace railcheck::fleet
