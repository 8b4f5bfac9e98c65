#include "analysis/explain/logged_pcie.h"

#include "analysis/explain/explain.h"
#include "analysis/topology/pcie.h"
#include "base/text.h"
#include "hardware/nic_drivers.h"

namespace railcheck::analysis {
namespace {

using parsers::PcieBandwidth;

double payload_gbps(const parsers::LoggedPcieLink& link) {
  return pcie_payload_gbps(link.speed_gts, link.width);
}

Finding limited_nic(const PcieBandwidth& nic, const parsers::PcieBandwidths& all) {
  const bool narrow = nic.slowest.width < nic.capable.width;
  const bool lags = any_of(all.cards, [&](const PcieBandwidth& other) {
    return other.driver == nic.driver && other.capable == nic.capable &&
           payload_gbps(other.slowest) > payload_gbps(nic.slowest);
  });
  // Cards are often a generation newer than their host, with ports that its slots can carry.
  const bool usual =
      !narrow && pcie_generation(nic.slowest.speed_gts) + 1 >= pcie_generation(nic.capable.speed_gts);
  Finding finding{.check = narrow ? "pcie.link-width" : "pcie.link-speed",
                  .status = lags || (!usual && !all.guest) ? Status::warn : Status::info,
                  .subject = nic.pci,
                  .observed = describe_link(nic.slowest.speed_gts, nic.slowest.width),
                  .expected = describe_link(nic.capable.speed_gts, nic.capable.width),
                  .basis = "what the device supports"};
  finding.summary = fmt::format("the NIC at {} is limited to PCIe {}, and supports {}", nic.pci,
                                finding.observed, finding.expected);
  finding.consequence = fmt::format(
      "The kernel logged that for the link at {}, which carries about {:.0f} Gb/s. The text does not show "
      "whether the port needs more, or whether the job uses it.{}{}",
      nic.limited_at, payload_gbps(nic.slowest), lags ? " A like NIC of this machine has a faster link." : "",
      all.guest ? " This is a virtual machine, whose links may be invented." : "");
  finding.fix =
      "run `railcheck check` on that machine, which compares the link with the slot and the port's rate";
  return finding;
}

}  // namespace

std::vector<Finding> judge_logged_pcie(const parsers::PastedMachine& machine, const std::string& target) {
  std::vector<Finding> findings;
  Strings others;
  for (const PcieBandwidth& card : machine.pcie_bandwidths.cards) {
    // lspci shows the link as it is now.
    const auto is_it = [&](const PciDevice& device) {
      return device.address == card.pci && device.link.width.known();
    };
    if (card.limited_at.empty() || any_of(machine.pci, is_it)) continue;
    if (nic_driver(card.driver).prefix.empty()) {
      others.push_back(fmt::format("{} ({} of {})", card.pci,
                                   describe_link(card.slowest.speed_gts, card.slowest.width),
                                   describe_link(card.capable.speed_gts, card.capable.width)));
    } else {
      findings.emplace_back(limited_nic(card, machine.pcie_bandwidths)).target = target;
    }
  }
  if (others.empty()) return findings;
  findings.push_back({.check = kExplainInventory,
                      .status = Status::info,
                      .target = target,
                      .summary = fmt::format("the kernel found {} with a slower PCIe link than supported",
                                             count_of(others.size(), "device")),
                      .consequence = fmt::format(
                          "The text does not show an RDMA NIC at {}. Idle GPUs, and devices that are newer "
                          "than their slots, log this on healthy machines.",
                          list_of(others, 4))});
  return findings;
}

}  // namespace railcheck::analysis
