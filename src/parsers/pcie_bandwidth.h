#pragma once

// The kernel's lines on a device's PCIe bandwidth. The PCI core prints one for any device that gets less than
// it is capable of, as it finds that device. A NIC's driver prints one in either case, as it starts.

#include <string>
#include <string_view>
#include <vector>

#include "base/reflect.h"

namespace railcheck::parsers {

inline constexpr std::string_view kPcieBandwidthPhrase = " Gb/s available PCIe bandwidth";

struct LoggedPcieLink {
  double speed_gts = 0;
  int width = 0;
  RAILCHECK_FIELDS(speed_gts, width)

  bool operator==(const LoggedPcieLink&) const = default;
};

struct PcieBandwidth {
  std::string pci;
  std::string driver;      // empty if only the PCI core spoke of it
  std::string limited_at;  // a port of the slowest link above it; empty if it gets all that it can use
  LoggedPcieLink slowest;
  LoggedPcieLink capable;
  RAILCHECK_FIELDS(pci, driver, limited_at, slowest, capable)
};

// What the latest boot in a log showed.
struct PcieBandwidths {
  bool guest = false;
  std::vector<PcieBandwidth> cards;
  RAILCHECK_FIELDS(guest, cards)

  // Takes each message of the kernel's log.
  void add(std::string_view message);
  bool any_limited() const;
};

}  // namespace railcheck::parsers
