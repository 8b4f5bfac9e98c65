#include "analysis/explain/logged_pcie.h"

#include "analysis/explain/explain.h"
#include "analysis/topology/pcie.h"
#include "base/text.h"
#include "hardware/nic_drivers.h"

namespace railcheck::analysis {
namespace {

using parsers::PcieBandwidth;

double payload_gbps(const PcieBandwidth& card) { return pcie_payload_gbps(card.speed_gts, card.width); }

void judge_limited_nic(const PcieBandwidth& nic, const std::vector<PcieBandwidth>& cards, Finding& finding) {
  const bool narrow = nic.width < nic.max_width;
  const bool lags = any_of(cards, [&](const PcieBandwidth& other) {
    return other.driver == nic.driver && other.max_speed_gts == nic.max_speed_gts &&
           other.max_width == nic.max_width && payload_gbps(other) > payload_gbps(nic);
  });
  // Cards are often a generation newer than their host, with ports that its slots can carry.
  const bool usual = !narrow && pcie_generation(nic.speed_gts) + 1 >= pcie_generation(nic.max_speed_gts);
  finding.check = narrow ? "pcie.link-width" : "pcie.link-speed";
  finding.status = lags || (!usual && !nic.in_guest) ? Status::warn : Status::info;
  finding.subject = nic.pci;
  finding.observed = describe_link(nic.speed_gts, nic.width);
  finding.expected = describe_link(nic.max_speed_gts, nic.max_width);
  finding.basis = "what the device supports";
  finding.summary = fmt::format("the NIC at {} is limited to PCIe {}, and supports {}", nic.pci,
                                finding.observed, finding.expected);
  finding.consequence = fmt::format(
      "The kernel logged that for the link at {}, which carries about {:.0f} Gb/s. The text does not show "
      "whether the port needs more, or whether the job uses it.{}{}",
      nic.limited_at, payload_gbps(nic), lags ? " A like NIC of this machine has a faster link." : "",
      nic.in_guest ? " This is a virtual machine, whose links may be invented." : "");
  finding.fix = "run `railcheck check` on that machine, which compares the link with the port's rate";
}

}  // namespace

std::vector<Finding> judge_logged_pcie(const parsers::PastedMachine& machine, const std::string& target) {
  std::vector<Finding> findings;
  const auto add = [&]() -> Finding& { return findings.emplace_back(Finding{.target = target}); };
  Strings others;
  for (const PcieBandwidth& card : machine.pcie_bandwidths) {
    // lspci shows the link as it is now.
    const auto is_it = [&](const PciDevice& device) {
      return device.address == card.pci && device.link.width.known();
    };
    if (card.limited_at.empty() || any_of(machine.pci, is_it)) continue;
    if (nic_driver(card.driver).prefix.empty()) {
      others.push_back(card.pci + " has " + describe_link(card.speed_gts, card.width));
    } else {
      judge_limited_nic(card, machine.pcie_bandwidths, add());
    }
  }
  if (others.empty()) return findings;
  Finding& note = add();
  note.check = kExplainInventory;
  note.status = Status::info;
  note.summary = "the kernel logged a limited PCIe link for " + count_of(others.size(), "device");
  note.consequence = list_of(others, 4) +
                     ". The text does not show an RDMA NIC there. Idle GPUs, and devices that are newer than "
                     "their slots, have such links on healthy machines.";
  return findings;
}

}  // namespace railcheck::analysis
