#pragma once

// The kernel's lines on a device's PCIe bandwidth. The PCI core prints one for any device that gets less than
// it is capable of, as it finds that device. A NIC's driver prints one in either case, as it starts.

#include <string>
#include <string_view>
#include <vector>

#include "base/reflect.h"

namespace railcheck::parsers {

inline constexpr std::string_view kPcieBandwidthPhrase = " Gb/s available PCIe bandwidth";

struct PcieBandwidth {
  std::string pci;
  std::string driver;      // "pci" on a line of the PCI core
  std::string limited_at;  // a port of the slowest link above it; empty if it gets all that it can use
  double speed_gts = 0;    // these two of that link
  int width = 0;
  double max_speed_gts = 0;  // these two of the device
  int max_width = 0;
  bool in_guest = false;
  RAILCHECK_FIELDS(pci, driver, limited_at, speed_gts, width, max_speed_gts, max_width, in_guest)
};

// Keeps the last line on each card, of the latest boot in a log.
class PcieBandwidthLog {
 public:
  // Takes each message of the kernel's log.
  void add(std::string_view message);
  const std::vector<PcieBandwidth>& cards() const { return cards_; }
  bool any_limited() const;

 private:
  std::vector<PcieBandwidth> cards_;
  bool guest_ = false;
};

}  // namespace railcheck::parsers
