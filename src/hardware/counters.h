#pragma once

// What each driver's counters mean.

#include <optional>
#include <string_view>

namespace railcheck {

enum class Signal {
  other,
  gauge,       // a level, whose differences mean nothing
  bytes_sent,  // from here on, counters that only rise
  bytes_received,
  packets_sent,
  packets_received,
  priority_bytes_sent,
  priority_bytes_received,
  link_down,  // from here on, is_trouble()
  link_error,
  retries_exhausted,
  unready_exhausted,
  resent,
  gap_reported,
  gap_received,
  recovery,
  dropped,
  work_error,
  congestion,
  notice_ignored,
  paused,  // by the switch
  paused_usec,
  pausing,  // the switch
  pausing_usec,
  pause_storm,
  credit_wait,
};

enum class CounterSource { standard, hardware, ethtool };

struct CounterInfo {
  Signal signal = Signal::other;
  std::string_view meaning;
  std::string_view unit = "events";
  int scale = 1;  // raw counts to `unit`
  // One of counters/ stops at its maximum if it has this many bits; 0 for the others.
  int saturating_bits = 0;
  std::optional<int> priority;
};

CounterInfo describe_counter(CounterSource source, std::string_view name);

// Whether a rise could explain a bad measurement, rather than only show that there was traffic.
bool is_trouble(Signal signal);

}  // namespace railcheck
