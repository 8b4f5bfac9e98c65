#include "analysis/checks/check.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "model/waivers.h"
#include "render/deepep_sizing.h"

namespace railcheck::cli {
namespace {

Result<analysis::SmRevision> revision_named(std::string_view name) {
  return one_of<analysis::SmRevision>(lower(name));
}

// By target, the faults that take bandwidth from a GPU. A PCIe link that only warns still carries its rail.
NameMap<checks::Findings> bandwidth_faults(const Session& session) {
  Report report = session.new_report("deepep");
  append(report.findings, checks::run_checks(session.topologies(), session.policy()));
  apply_policy(report, session.policy(), utc_timestamp(unix_seconds()));
  const Strings on_any_fault{"port.state", "port.rate", "bond.members"};
  const Strings on_failure{"pcie.link-width", "pcie.link-speed",  "pcie.bandwidth",
                           "fleet.rate",      "fleet.rail-count", "rdma.rail-count"};
  NameMap<checks::Findings> faults;
  for (const Finding& finding : report.findings) {
    if ((is_fault(finding.status) && has(on_any_fault, finding.check)) ||
        (finding.status == Status::fail && has(on_failure, finding.check)))
      faults[finding.target].push_back(finding);
  }
  return faults;
}

class DeepEpCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.group("The model (what is left out comes from the targets)");
    flags.parsed("--nodes", "N", model_.nodes, whole_number(1, 4096), "NVLink domains (2)");
    flags.parsed("--gpus", "N", model_.gpus, whole_number(1, 1024), "GPUs in each (8)");
    flags.parsed("--experts", "N", model_.experts, whole_number(1, 1 << 20), "Routed experts (256)");
    flags.parsed("--topk", "N", model_.topk, whole_number(1, 4096), "Experts for each token (8)");
    flags.parsed("--rdma-gbs", "GB/S", model_.rdma_gbs, positive_number,
                 "RDMA bandwidth of each GPU: 50 for 400 Gb/s. With this, no target is needed");
    flags.parsed("--nvlink-gbs", "GB/S", model_.nvlink_gbs, positive_number,
                 "NVLink bandwidth of each GPU (860.6)");
    flags.parsed("--sms", "N", model_.sms, whole_number(2, 4096), "SMs of each GPU (148)");
    flags.parsed("--revision", "A|B", model_.revision, revision_named, "Of DeepEP's model (B)");
    flags.flag("--no-hybrid", model_.no_hybrid, "Ranks send directly, not through a GPU of the far node");
    flags.flag("--no-overlap", model_.no_overlap, "Communication does not overlap with computation");
    options_.declare_output(flags);
    options_.declare_targets(flags);
  }

  Result<ExitCode> run() override {
    const bool needs_no_rdma = model_.nodes == 1 || model_.no_hybrid;
    if (!options_.names_targets() && (model_.rdma_gbs || (needs_no_rdma && model_.gpus))) return from_flags();

    const std::unique_ptr<Session> session = TRY(Session::open(options_));
    std::vector<render::TargetSizing> targets;
    NameMap<checks::Findings> faults = bandwidth_faults(*session);
    const bool sound = faults.empty();
    bool sized = true;
    for (const analysis::Topology& topology : session->topologies()) {
      if (topology.host->unreachable) continue;
      const std::string& name = topology.host->target.name;
      analysis::SmFlags model = model_;
      for (const Finding& fault : faults[name]) model.faulty.push_back(fault.subject);
      analysis::SmSizing sizing =
          TRY(analysis::size_sms(analysis::predict(topology, session->policy()), model));
      if (!sizing.right)
        tell(fmt::format("railcheck: {}: {}; give --rdma-gbs{}", name, sizing.actual.source,
                         options_.names_targets() ? "" : ", or name a pod or host"));
      sized = sized && sizing.right;
      targets.push_back({name, std::move(sizing), faults[name]});
    }
    const ExitCode code = TRY(print_sizes(targets, session.get()));
    if (!sound) return ExitCode::faults;
    return sized ? code : ExitCode::unverified;
  }

 private:
  Result<ExitCode> from_flags() const {
    analysis::SmSizing sizing;
    sizing.inputs = analysis::sm_inputs(model_, sizing.assumptions);
    sizing.right = TRY(analysis::choose_sms(sizing.inputs));
    return print_sizes({{"", std::move(sizing)}}, nullptr);
  }

  Result<ExitCode> print_sizes(const std::vector<render::TargetSizing>& targets,
                               const Session* session) const {
    return deliver([&] { return render::sizing_as_text(targets); },
                   [&] { return render::sizing_as_json(targets); }, options_, session);
  }

  Options options_;
  analysis::SmFlags model_;
};

}  // namespace

std::unique_ptr<Command> make_deepep_command() { return std::make_unique<DeepEpCommand>(); }

}  // namespace railcheck::cli
