#include "analysis/explain/pasted_machines.h"

#include "analysis/explain/logged_pcie.h"
#include "analysis/topology/devices.h"
#include "analysis/topology/hardware_labels.h"
#include "base/text.h"

namespace railcheck::analysis {
namespace {

using parsers::PastedMachine;

// lspci does not show a port's rate. This is the least that the model is bought for in a GPU cluster.
double assumed_gbps(const PciDevice& nic) {
  const std::string model = model_name(nic);
  if (starts_with_any(model, {"ConnectX-8", "ConnectX-9", "ConnectX-10"})) return 400;
  if (model.ends_with(" Lx")) return 25;
  return model == "ConnectX-7" || model == "BlueField-3" ? 200 : 100;
}

// It has no name in the text, so it goes by its address.
RdmaDevice rdma_device_on(const PciDevice& nic) {
  RdmaDevice device{.name = nic.address, .pci = nic.address, .driver = nic.driver};
  const bool infiniband = nic.class_code.is(0x020700U);
  device.ports.push_back({.state = PortState::active,
                          .link_layer = infiniband ? LinkLayer::infiniband : LinkLayer::ethernet,
                          .rate_gbps = assumed_gbps(nic)});
  return device;
}

Host host_of_paste(const PastedMachine& machine, const std::string& source) {
  Host host;
  host.target.kind = TargetKind::root;
  host.target.node = host.target.name = machine.label.empty() ? source : machine.label;
  if (machine.kernel_log) host.kernel_log = *machine.kernel_log;
  if (machine.nvml) host.nvml = *machine.nvml;
  host.pci = machine.pci;
  host.rdma = std::vector<RdmaDevice>{};
  for (const PciDevice& device : machine.pci) {
    if (device.class_code.value_or(0) >> 16U == 0x02) host.rdma->push_back(rdma_device_on(device));
  }
  for (const NvmlGpu& gpu : host.nvml.or_empty().gpus) {
    if (!gpu.pci.known() || host.pci_device(*gpu.pci) != nullptr) continue;
    host.pci->push_back({.address = *gpu.pci,
                         .vendor = kVendorNvidia,
                         .class_code = 0x030200U,
                         .link = {.width = gpu.pcie_width, .max_width = gpu.pcie_max_width}});
  }
  return host;
}

// The other checks would take what the text leaves out for something that is missing.
Strings checks_for_paste(const PastedMachine& machine) {
  Strings ids{"pcie.errors"};
  if (machine.kernel_log)
    append(ids, {"gpu.kernel-log", "port.kernel-log", "port.flaps", "pcie.iommu-faults"});
  if (machine.nvml)
    append(ids, {"gpu.memory", "gpu.reset", "gpu.slowdown", "fleet.gpu-ecc", "pcie.link-width", "gpu.count"});
  if (!machine.pci.empty()) append(ids, {"pcie.link-width", "pcie.link-speed", "pcie.acs"});
  return ids;
}

std::string describe_paste(const PastedMachine& machine, const Topology& topology) {
  Strings parts;
  if (machine.kernel_log)
    parts.push_back("the kernel's log has " + count_of(machine.kernel_log->lines, "line"));
  if (machine.journal) parts.back() += fmt::format(" in dmesg and {} in the journal", machine.journal->lines);
  if (machine.nvml) {
    const size_t shown = machine.nvml->gpus.size();
    parts.push_back("nvidia-smi shows " + count_of(shown, "GPU"));
    if (std::cmp_less(shown, machine.attached_gpus))
      parts.back() += fmt::format(" of {}, numbered here in the text's order", machine.attached_gpus);
  }
  if (!machine.pci.empty()) {
    parts.push_back(fmt::format("lspci shows {} and {}", count_of(pci_gpus(*topology.host).size(), "GPU"),
                                count_of(topology.nics.size(), "NIC port")));
    if (machine.acs_on > 0)
      parts.push_back(fmt::format("ACS is on in {} of the {} that can have it", machine.acs_on,
                                  count_of(machine.acs_on + machine.acs_off, "function")));
  }
  return join(parts, "; ");
}

std::vector<Finding> answered_by_paste(const PastedMachine& machine, const Host& host,
                                       const std::vector<Finding>& checked) {
  const Strings answerable = checks_for_paste(machine);
  std::vector<Finding> findings;
  for (const Finding& each : checked) {
    if (each.target != host.target.name || !has(answerable, each.check) || each.status == Status::unknown ||
        each.status == Status::skip || (each.check == "gpu.count" && each.status != Status::fail))
      continue;
    Finding& finding = findings.emplace_back(each);
    if (is_fault(finding.status) &&
        has(Strings{"pcie.link-width", "pcie.link-speed", "pcie.acs"}, finding.check)) {
      finding.status = Status::warn;
      if (host.rdma_device(finding.subject) != nullptr)
        finding.consequence += " The text does not show the port's rate or whether the job uses it.";
      if (all_of(machine.pci, [](const PciDevice& device) { return device.bridges.empty(); }))
        finding.fix +=
            "; the slot may be no better, so compare its LnkCap in the whole output of `lspci -vv`";
    }
    finding.reproduce.clear();
    finding.reproduce_shows.reset();
    finding.remedy.clear();
  }
  return findings;
}

// Adds what another source shows of the same machine. Of two findings on one part, the graver stays.
void add_other_view(std::vector<Finding>& findings, std::vector<Finding> others) {
  const auto drop_needless = [](std::vector<Finding>& these, const std::vector<Finding>& beside) {
    std::erase_if(these, [&](const Finding& b) {
      return any_of(beside, [&](const Finding& a) {
        return a.check == b.check && (a.subject == b.subject || b.status == Status::pass) &&
               severity_rank(a.status) <= severity_rank(b.status);
      });
    });
  };
  drop_needless(findings, others);
  drop_needless(others, findings);
  append(findings, std::move(others));
}

}  // namespace

void explain_machines(const parsers::Capture& capture, const Background& background,
                      const RunChecks& run_checks, Report& report) {
  if (capture.machines.empty()) return;
  std::vector<Host> hosts = transformed(capture.machines, [&](const PastedMachine& machine) {
    return host_of_paste(machine, background.source);
  });
  // What a policy expects of whole machines says nothing of a paste.
  const std::vector<Topology> topologies = survey(hosts, {});
  const std::vector<Finding> checked = run_checks(topologies, {});
  // A journal is judged in its turn, in the place of dmesg.
  bool has_journal = false;
  for (size_t i = 0; i < hosts.size(); ++i) {
    const std::optional<KernelLog>& journal = capture.machines[i].journal;
    if (journal) hosts[i].kernel_log = *journal;
    has_journal = has_journal || journal;
  }
  const std::vector<Finding> by_journal = has_journal ? run_checks(topologies, {}) : std::vector<Finding>{};
  for (size_t i = 0; i < hosts.size(); ++i) {
    const PastedMachine& machine = capture.machines[i];
    const std::string& target = hosts[i].target.name;
    report.findings.push_back({.check = kExplainInventory,
                               .status = Status::info,
                               .target = target,
                               .summary = describe_paste(machine, topologies[i])});
    if (machine.nvml_cut_off)
      add_cut_off(report, target, "nvidia-smi", fmt::format("inside GPU {}", machine.nvml->gpus.size() - 1));
    std::vector<Finding> findings = answered_by_paste(machine, hosts[i], checked);
    add_other_view(findings, answered_by_paste(machine, hosts[i], by_journal));
    add_other_view(findings, judge_logged_pcie(machine, target));
    append(report.findings, std::move(findings));
  }
  label_hardware(report, topologies);
}

}  // namespace railcheck::analysis
