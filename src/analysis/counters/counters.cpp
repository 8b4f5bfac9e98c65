#include "analysis/counters/counters.h"

namespace railcheck::analysis {
namespace {

constexpr uint64_t kWrap32 = uint64_t{1} << 32;

// Most driver counters have 32 bits. One that falls from the top quarter of that range to the bottom one has
// wrapped; any other fall is a reset.
bool has_wrapped(uint64_t before, uint64_t after) {
  return before < kWrap32 && before >= kWrap32 / 4 * 3 && after < kWrap32 / 4;
}

void compare_values(CounterSource source, const std::string& device, const CounterValues& before,
                    const CounterValues& after, NicActivity& activity) {
  const auto can_wrap = [&](std::string_view name, uint64_t earlier, uint64_t later) {
    return describe_counter(source, name).saturating_bits == 0 && has_wrapped(earlier, later);
  };
  // A reset takes all counters at once, so it also accounts for a fall that looks like a wrap. One whose
  // meaning is unknown shows none: it may be a gauge, or have wrapped any number of times.
  const bool was_reset = any_of(after, [&](const auto& entry) {
    const uint64_t* earlier = lookup(before, entry.first);
    return earlier != nullptr && entry.second < *earlier && !can_wrap(entry.first, *earlier, entry.second) &&
           describe_counter(source, entry.first).signal > Signal::gauge;
  });
  for (const auto& [name, later] : after) {
    const uint64_t* earlier = lookup(before, name);
    const CounterInfo info = describe_counter(source, name);
    if (earlier == nullptr || info.signal == Signal::gauge) continue;
    if (info.signal == Signal::paused && info.priority && name.starts_with("rx_prio") &&
        name.ends_with("_pause")) {
      activity.pfc_mask |= 1U << *info.priority;
    }
    if (info.saturating_bits != 0 && later == (uint64_t{1} << info.saturating_bits) - 1) {
      activity.saturated.emplace_back(name);
    } else if (info.signal == Signal::bytes_sent) {
      activity.counts_bytes = true;
    }
    // mlx5 lists no pauses where they are off, but has the priorities' counters wherever it sees the port.
    if (info.signal == Signal::paused || info.signal == Signal::priority_bytes_sent)
      activity.counts_pauses = true;
    uint64_t delta = later - *earlier;
    if (later < *earlier) {
      if (!was_reset && !can_wrap(name, *earlier, later)) continue;
      delta = was_reset ? later : later + kWrap32 - *earlier;
      if (was_reset) activity.reset.emplace_back(name);
    }
    if (delta != 0) activity.moved.push_back({device, info, delta * static_cast<uint64_t>(info.scale)});
  }
}

bool is_bytes(const Movement& movement) {
  return movement.info.signal == Signal::bytes_sent || movement.info.signal == Signal::bytes_received;
}

// Soft-RoCE counts only packets. Its interface counts their bytes, and those of any TCP beside them.
void add_software_bytes(const Nic& nic, const Details& before, const Details& after, NicActivity& activity) {
  constexpr uint64_t kLargestPacket = 4096 + 100;
  const std::optional<InterfaceBytes> moved = bytes_between(nic.interface->name, before, after);
  if (!moved) return;
  activity.counts_bytes = true;
  const auto add = [&](std::string_view name, uint64_t bytes, Signal packets) {
    const uint64_t delta = std::min(bytes, activity.total(packets) * kLargestPacket);
    if (delta > 0)
      activity.moved.push_back({nic.name, describe_counter(CounterSource::hardware, name), delta});
  };
  add("tx_bytes", moved->sent, Signal::packets_sent);
  add("rx_bytes", moved->received, Signal::packets_received);
}

}  // namespace

double gbps_of(uint64_t bytes, double seconds) {
  return seconds > 0 ? static_cast<double>(bytes) * 8 / 1e9 / seconds : 0;
}

std::optional<InterfaceBytes> bytes_between(const std::string& interface, const Details& before,
                                            const Details& after) {
  const auto is_it = [&](const InterfaceBytes& bytes) { return bytes.interface == interface; };
  const InterfaceBytes* first = find_where(before.bytes, is_it);
  const InterfaceBytes* second = find_where(after.bytes, is_it);
  if (first == nullptr || second == nullptr || second->sent < first->sent ||
      second->received < first->received)
    return std::nullopt;
  return InterfaceBytes{interface, second->sent - first->sent, second->received - first->received};
}

double NicActivity::gbps() const {
  return gbps_of(std::max(total(Signal::bytes_sent), total(Signal::bytes_received)), seconds);
}

uint64_t NicActivity::total(Signal signal) const {
  // Each source sees the same port, so the largest of their sums is taken.
  std::map<std::pair<CounterSource, std::string_view>, uint64_t> sums;
  uint64_t largest = 0;
  for (const Movement& movement : moved) {
    const CounterInfo& info = movement.info;
    if (info.signal != signal) continue;
    uint64_t& sum = sums[{info.source, info.overlaps ? info.name : std::string_view()}];
    sum += movement.delta;
    largest = std::max(largest, sum);
  }
  return largest;
}

void NicActivity::extend(const NicActivity& later) {
  if (!later.readable && (readable || why_unreadable.empty())) why_unreadable = later.why_unreadable;
  readable = later.readable && why_unreadable.empty();
  counts_bytes = later.counts_bytes && (counts_bytes || seconds == 0);
  counts_pauses = later.counts_pauses && (counts_pauses || seconds == 0);
  if (later.seconds >= kShortestRateSeconds) peak_gbps = std::max(peak_gbps, later.gbps());
  seconds += later.seconds;
  unanswered += later.unanswered;
  pfc_mask |= later.pfc_mask;
  for (const std::string& name : later.saturated) add_unique(saturated, name);
  for (const std::string& name : later.reset) add_unique(reset, name);
  for (const Movement& movement : later.moved) {
    Movement* known = find_where(moved, [&](const Movement& earlier) {
      return earlier.device == movement.device && earlier.info.name == movement.info.name &&
             earlier.info.source == movement.info.source;
    });
    if (known == nullptr) {
      moved.push_back(movement);
    } else {
      known->delta += movement.delta;
    }
  }
}

NicActivity compare_counters(const Nic& nic, const Details& before, const Details& after) {
  NicActivity activity{.nic = &nic, .seconds = after.monotonic_seconds - before.monotonic_seconds};
  const auto compare = [&](CounterSource source, const std::string& device,
                           const Fact<CounterValues>& earlier, const Fact<CounterValues>& later) {
    if (earlier.known() && later.known()) compare_values(source, device, *earlier, *later, activity);
    return !earlier.or_empty().empty() && !later.or_empty().empty();
  };

  const auto is_port = [&](const PortCounters& counters) { return counters.port == nic.ref(); };
  const PortCounters* first = find_where(before.ports, is_port);
  const PortCounters* second = find_where(after.ports, is_port);
  if (first != nullptr && second != nullptr) {
    const bool standard = compare(CounterSource::standard, nic.name, first->standard, second->standard);
    const bool hardware = compare(CounterSource::hardware, nic.name, first->hardware, second->hardware);
    // RoCE's losses show only in the driver's own counters.
    activity.readable = hardware || (standard && nic.transport == Transport::infiniband);
    if (!activity.readable)
      activity.why_unreadable = (first->hardware.known() ? second : first)->hardware.gap().reason;
  }
  if (!activity.readable && activity.why_unreadable.empty()) {
    activity.why_unreadable = "neither sysfs nor RDMA netlink gives its driver's counters";
  }

  const bool port_counts_bytes = activity.counts_bytes;
  for (const Interface* interface : nic.physical_interfaces) {
    const auto is_interface = [&](const InterfaceCounters& counters) {
      return counters.interface == interface->name;
    };
    const InterfaceCounters* earlier = find_where(before.interfaces, is_interface);
    const InterfaceCounters* later = find_where(after.interfaces, is_interface);
    if (earlier != nullptr && later != nullptr)
      compare(CounterSource::ethtool, interface->name, earlier->values, later->values);
  }
  // An interface's count of RDMA bytes only stands in for the port's, which a pod may not see.
  std::erase_if(activity.moved, [&](const Movement& movement) {
    return port_counts_bytes && is_bytes(movement) && movement.info.source == CounterSource::ethtool;
  });
  for (Movement& movement : activity.moved) {
    if (is_bytes(movement)) movement.device = nic.name;
  }
  if (nic.software && nic.interface != nullptr) add_software_bytes(nic, before, after, activity);
  // A driver that counts the packets one way counts them both ways.
  if (activity.total(Signal::packets_sent) > 0 && activity.total(Signal::packets_received) == 0) {
    activity.unanswered = activity.total(Signal::resent);
  }
  return activity;
}

std::vector<CounterChange> counter_changes(const std::string& target, const NicActivity& activity,
                                           bool trouble_only) {
  std::vector<CounterChange> changes;
  for (const bool trouble : {true, false}) {
    for (const Movement& movement : activity.moved) {
      if (is_trouble(movement.info.signal) != trouble || (trouble_only && !trouble)) continue;
      changes.push_back({target, movement.device, movement.info.name, movement.delta,
                         std::string(movement.info.unit), activity.seconds,
                         std::string(movement.info.meaning)});
    }
  }
  return changes;
}

}  // namespace railcheck::analysis
