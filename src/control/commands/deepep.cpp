#include "base/clock.h"
#include "control/commands/commands.h"
#include "model/waivers.h"
#include "render/deepep_sizing.h"

namespace railcheck::commands {
namespace {

// By target, the faults that take bandwidth from a GPU. A PCIe link that only warns still carries its rail.
NameMap<std::vector<Finding>> bandwidth_faults(const Inspection& inspection) {
  Report report = inspection.checked_report("deepep", control::Passes::one_of_each_check);
  apply_policy(report, inspection.policy(), utc_timestamp(unix_seconds()));
  const Strings on_any_fault{"port.state", "port.rate", "bond.members"};
  const Strings on_failure{"pcie.link-width", "pcie.link-speed",  "pcie.bandwidth",
                           "fleet.rate",      "fleet.rail-count", "rdma.rail-count"};
  NameMap<std::vector<Finding>> faults;
  for (const Finding& finding : report.findings) {
    if ((is_fault(finding.status) && has(on_any_fault, finding.check)) ||
        (finding.status == Status::fail && has(on_failure, finding.check)))
      faults[finding.target].push_back(finding);
  }
  return faults;
}

}  // namespace

Result<ExitCode> DeepEp::run() const {
  std::vector<render::TargetSizing> targets;
  const auto text = [&] { return render::sizing_as_text(targets); };
  const auto json = [&] { return render::sizing_as_json(targets); };
  const bool names_targets = connect.selection.names_targets();
  const bool needs_no_rdma = model.nodes == 1 || model.no_hybrid;
  if (!names_targets && (model.rdma_gbs || (needs_no_rdma && model.gpus))) {
    analysis::SmSizing& sizing = targets.emplace_back().sizing;
    sizing.inputs = analysis::sm_inputs(model, sizing.assumptions);
    sizing.right = TRY(analysis::choose_sms(sizing.inputs));
    return finish(text, json);
  }

  const Inspection inspection = TRY(open_targets()).inspection;
  NameMap<std::vector<Finding>> faults = bandwidth_faults(inspection);
  const bool sound = faults.empty();
  Strings unverified;
  for (const analysis::Topology* topology : inspection.reached()) {
    const std::string& name = topology->host->target.name;
    analysis::SmFlags flags = model;
    for (const Finding& fault : faults[name]) flags.faulty.push_back(fault.subject);
    analysis::SmSizing sizing =
        TRY(analysis::size_sms(analysis::predict(*topology, inspection.policy()), flags));
    if (!sizing.right) {
      unverified.push_back(fmt::format("{}: {}; give --rdma-gbs{}", name, sizing.actual.source,
                                       names_targets ? "" : ", or name a pod or host"));
    }
    targets.push_back({name, std::move(sizing), faults[name]});
  }
  append(unverified, inspection.unreached());
  const ExitCode code = TRY(finish(text, json, unverified));
  return sound ? code : ExitCode::faults;
}

}  // namespace railcheck::commands
