#pragma once

// What a link spends on other things than payload.

#include <string_view>

#include "base/text.h"

namespace railcheck {

// For each packet. RoCE v2: preamble and gap 20, Ethernet 18, IPv4 20, UDP 8, transport 12, ICRC 4.
inline constexpr int kRoceHeaderBytes = 82;
inline constexpr int kIpv6ExtraBytes = 20;
inline constexpr int kInfinibandHeaderBytes = 26;  // LRH 8, BTH 12, ICRC 4, VCRC 2

// Up to FDR, InfiniBand's rate is that of its signalling, before the line code.
inline double line_code_share(std::string_view rate_text) {
  if (contains(rate_text, "SDR") || contains(rate_text, "DDR") || contains(rate_text, "QDR")) return 0.8;
  return contains(rate_text, "FDR") ? 64.0 / 66 : 1;
}

}  // namespace railcheck
