#include "parsers/pcie_bandwidth.h"

#include "base/text.h"
#include "parsers/kernel_log.h"
#include "parsers/lines.h"

namespace railcheck::parsers {
namespace {

constexpr size_t kMostLoggedCards = 512;

// "16.0 GT/s PCIe x8 link", or in older kernels "16 GT/s x8 link". An emulated port reads "Unknown x0 link".
bool read_logged_link(std::string_view text, std::string_view marker, double& speed_gts, int& width) {
  text = text_after(text, marker).value_or("");
  speed_gts = as_figure(leading_number(text)).value_or(0);
  width = to_index(number_after(text, " x").value_or(0));
  return speed_gts > 0 && width > 0 && contains(text, " link");
}

// DRIVER ADDRESS: N Gb/s available PCIe bandwidth (LINK)
// DRIVER ADDRESS: N Gb/s available PCIe bandwidth, limited by LINK at ADDRESS (capable of N Gb/s with LINK)
bool read_bandwidth(std::string_view head, std::string_view rest, PcieBandwidth& card) {
  const bool limited = contains(rest, "limited by ");
  if (!read_logged_link(rest, limited ? "limited by " : "(", card.speed_gts, card.width) ||
      !read_logged_link(rest, limited ? " with " : "(", card.max_speed_gts, card.max_width))
    return false;
  card.limited_at = pci_address_at(word_after(rest, " link at "));
  const std::vector<std::string_view> words = split_words(head);
  for (size_t i = 1; i < words.size() && card.pci.empty(); ++i) {
    card.pci = pci_address_at(words[i]);
    card.driver = excerpt(words[i - 1]);
  }
  return !card.pci.empty();
}

}  // namespace

void PcieBandwidthLog::add(std::string_view message) {
  if (message.starts_with("Linux version ")) cards_.clear();
  if (message.starts_with("Hypervisor detected")) guest_ = true;
  const size_t phrase = message.find(kPcieBandwidthPhrase);
  if (phrase == std::string_view::npos) return;
  PcieBandwidth card{.in_guest = guest_};
  if (!read_bandwidth(message.substr(0, phrase), message.substr(phrase), card)) return;
  card.pci.back() = '0';  // the functions of a card share its link
  PcieBandwidth* known = find_where(cards_, [&](const PcieBandwidth& each) { return each.pci == card.pci; });
  if (known == nullptr && cards_.size() == kMostLoggedCards) return;
  (known != nullptr ? *known : cards_.emplace_back()) = card;
}

bool PcieBandwidthLog::any_limited() const {
  return any_of(cards_, [](const PcieBandwidth& card) { return !card.limited_at.empty(); });
}

}  // namespace railcheck::parsers
