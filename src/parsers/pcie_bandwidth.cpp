#include "parsers/pcie_bandwidth.h"

#include "base/text.h"
#include "parsers/kernel_log.h"
#include "parsers/lines.h"

namespace railcheck::parsers {
namespace {

constexpr size_t kMostLoggedCards = 512;

// "16.0 GT/s PCIe x8 link", or in older kernels "16 GT/s x8 link". An emulated port reads "Unknown x0 link".
std::optional<LoggedPcieLink> link_after(std::string_view text, std::string_view marker) {
  text = text_after(text, marker).value_or("");
  const LoggedPcieLink link{as_figure(leading_number(text)).value_or(0),
                            to_index(number_after(text, " x").value_or(0))};
  return link.speed_gts > 0 && link.width > 0 && contains(text, " link") ? std::optional(link) : std::nullopt;
}

// DRIVER ADDRESS: N Gb/s available PCIe bandwidth (LINK)
// DRIVER ADDRESS: N Gb/s available PCIe bandwidth, limited by LINK at ADDRESS (capable of N Gb/s with LINK)
std::optional<PcieBandwidth> bandwidth_in(std::string_view message) {
  const size_t phrase = message.find(kPcieBandwidthPhrase);
  if (phrase == std::string_view::npos) return std::nullopt;
  const std::string_view rest = message.substr(phrase);
  const bool limited = contains(rest, "limited by ");
  const std::optional<LoggedPcieLink> slowest = link_after(rest, limited ? "limited by " : "(");
  const std::optional<LoggedPcieLink> capable = limited ? link_after(rest, " with ") : slowest;
  const std::vector<std::string_view> words = split_words(message.substr(0, phrase));
  for (size_t i = 1; slowest && capable && i < words.size(); ++i) {
    if (std::string pci = pci_address_at(words[i]); !pci.empty()) {
      return PcieBandwidth{std::move(pci), words[i - 1] == "pci" ? "" : excerpt(words[i - 1]),
                           pci_address_at(word_after(rest, " link at ")), *slowest, *capable};
    }
  }
  return std::nullopt;
}

}  // namespace

void PcieBandwidths::add(std::string_view message) {
  if (message.starts_with("Linux version ")) *this = {};
  if (message.starts_with("Hypervisor detected")) guest = true;
  std::optional<PcieBandwidth> card = bandwidth_in(message);
  if (!card) return;
  // The functions of a card share its link.
  card->pci.back() = '0';
  if (PcieBandwidth* known =
          find_where(cards, [&](const PcieBandwidth& each) { return each.pci == card->pci; })) {
    if (card->driver.empty()) card->driver = known->driver;
    *known = *std::move(card);
  } else if (cards.size() < kMostLoggedCards) {
    cards.push_back(*std::move(card));
  }
}

bool PcieBandwidths::any_limited() const {
  return any_of(cards, [](const PcieBandwidth& card) { return !card.limited_at.empty(); });
}

}  // namespace railcheck::parsers
