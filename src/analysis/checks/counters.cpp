// Lifetime counters. They hold every switch reboot and every killed job since boot, so only a count that is
// large, or far above the other rails', is a warning. `railcheck counters` judges what moves now.

#include <array>

#include "analysis/checks/areas.h"
#include "analysis/checks/rails.h"

namespace railcheck::checks {
namespace {

enum class CounterKind { link_error, link_drop, exhausted, congestion, other };

struct WatchedCounter {
  std::string_view name;
  CounterKind kind;
  uint64_t ceiling = 0;  // an InfiniBand port counter stops here
};

constexpr uint64_t kManyEvents = 10;
// Half of the interface's carrier_changes. It stands in where the port's own count of drops is hidden.
constexpr std::string_view kCarrierDrops = "carrier losses";

constexpr std::array kWatchedCounters{
    WatchedCounter{"symbol_error", CounterKind::link_error, 65535},
    WatchedCounter{"port_rcv_errors", CounterKind::link_error, 65535},
    WatchedCounter{"local_link_integrity_errors", CounterKind::link_error, 15},
    WatchedCounter{"excessive_buffer_overrun_errors", CounterKind::link_error, 15},
    WatchedCounter{"link_downed", CounterKind::link_drop, 255},
    WatchedCounter{"link_error_recovery", CounterKind::link_drop, 255},
    WatchedCounter{"port_rcv_remote_physical_errors", CounterKind::other, 65535},
    WatchedCounter{"port_rcv_switch_relay_errors", CounterKind::other, 65535},
    WatchedCounter{"port_rcv_constraint_errors", CounterKind::other, 255},
    WatchedCounter{"port_xmit_constraint_errors", CounterKind::other, 255},
    WatchedCounter{"VL15_dropped", CounterKind::other, 65535},
    WatchedCounter{"rx_crc_errors_phy", CounterKind::link_error},
    WatchedCounter{"rx_symbol_err_phy", CounterKind::link_error},
    WatchedCounter{"rx_icrc_encapsulated", CounterKind::link_error},
    WatchedCounter{"rx_fcs_err_frames", CounterKind::link_error},  // bnxt_en
    WatchedCounter{"frames_rx_bad_fcs", CounterKind::link_error},  // ionic
    WatchedCounter{"rx_crc_errors.nic", CounterKind::link_error},  // ice
    WatchedCounter{"link_down_events_phy", CounterKind::link_drop},
    WatchedCounter{"link_down_events", CounterKind::link_drop},  // bnxt_en
    WatchedCounter{kCarrierDrops, CounterKind::link_drop},
    WatchedCounter{"req_transport_retries_exceeded", CounterKind::exhausted},
    WatchedCounter{"req_rnr_retries_exceeded", CounterKind::exhausted},
    WatchedCounter{"max_retry_exceeded", CounterKind::exhausted},  // bnxt_re
    WatchedCounter{"retry_exceeded_err", CounterKind::exhausted},  // rxe
    WatchedCounter{"retry_rnr_exceeded_err", CounterKind::exhausted},
    WatchedCounter{"port_xmit_discards", CounterKind::congestion, 65535},
    WatchedCounter{"np_ecn_marked_roce_packets", CounterKind::congestion},
    WatchedCounter{"np_cnp_sent", CounterKind::congestion},
    WatchedCounter{"rp_cnp_handled", CounterKind::congestion},
    WatchedCounter{"rp_cnp_ignored", CounterKind::congestion},
    WatchedCounter{"rx_ecn_marked_pkts", CounterKind::congestion},  // bnxt_re
    WatchedCounter{"rx_rdma_ecn_pkts", CounterKind::congestion},    // ionic
    WatchedCounter{"RxECNMrkd", CounterKind::congestion},           // irdma
};

struct CountedRail {
  const Nic* nic = nullptr;
  CounterValues values;

  bool has_ceiling(const WatchedCounter& counter) const {
    return counter.ceiling > 0 && nic->transport == Transport::infiniband;
  }
  // Null if the port has no such counter. Of InfiniBand's, only the count of drops means anything on
  // Ethernet.
  const uint64_t* count(const WatchedCounter& counter) const {
    const bool applies = counter.ceiling == 0 || has_ceiling(counter) || counter.name == "link_downed";
    return applies ? lookup(values, counter.name) : nullptr;
  }
  bool saturated(const WatchedCounter& counter) const {
    return has_ceiling(counter) && count(counter) != nullptr && *count(counter) == counter.ceiling;
  }
  // The others can show a fault, but their zero proves nothing of the cable.
  bool vouches(const WatchedCounter& counter) const {
    return count(counter) != nullptr && (counter.ceiling == 0 || has_ceiling(counter)) &&
           counter.name != "rx_icrc_encapsulated" && counter.name != kCarrierDrops;
  }
};

std::vector<CountedRail> counted_rails(const CheckContext& context) {
  std::vector<CountedRail> rails;
  for (const Nic* nic : working_rails(context)) {
    if (nic->transport == Transport::efa) continue;
    CountedRail& rail = rails.emplace_back(CountedRail{nic, counters_of(context, *nic)});
    const auto counts_drops = [&](const WatchedCounter& counter) {
      return counter.kind == CounterKind::link_drop && rail.vouches(counter);
    };
    // An interface that is handed from pod to pod loses its carrier each time.
    if (find_where(kWatchedCounters, counts_drops) != nullptr || nic->virtual_function ||
        has_own_network(context.host))
      continue;
    for (const Interface* port : nic->physical_interfaces) {
      if (port->carrier_changes.known())
        rail.values[std::string(kCarrierDrops)] += *port->carrier_changes / 2;
    }
  }
  return rails;
}

const PortCounters* port_counters(const CheckContext& context, const Nic& nic) {
  return find_where(context.host.details.ports,
                    [&](const PortCounters& port) { return port.port == nic.ref(); });
}

// Counts keep rising, so the command shows only that this one is not zero.
Finding with_counter(const CheckContext& context, const Nic& nic, std::string_view name, Finding finding) {
  const PortCounters* port = port_counters(context, nic);
  if (name == kCarrierDrops) {
    finding.reproduce = "grep -H .";
    for (const Interface* interface : nic.physical_interfaces)
      finding.reproduce += " " + net_file(interface->name, "carrier_changes");
    name = "carrier_changes";
  } else if (port != nullptr && port->standard.or_empty().contains(name)) {
    finding.reproduce = "grep -Hvx 0 " + port_file(nic, fmt::format("counters/{}", name));
  } else if (port != nullptr && port->hardware.or_empty().contains(name)) {
    finding.reproduce =
        has_own_network(context.host)
            ? fmt::format("rdma statistic show link {} | grep -o '{} [1-9][0-9]*'",
                          shell_quote(fmt::format("{}/{}", nic.device->name, nic.port->number)), name)
            : "grep -Hvx 0 " + port_file(nic, fmt::format("hw_counters/{}", name));
  } else {
    Strings commands;
    for (const Interface* interface : nic.physical_interfaces) {
      commands.push_back("ethtool -S " + shell_quote(interface->name));
    }
    finding.reproduce = fmt::format("({}) | grep '{}: [1-9]'", join(commands, "; "), name);
  }
  finding.reproduce_shows = name;
  return finding;
}

// What some counters of a rail add up to.
struct CounterTally {
  bool seen = false;
  Strings nonzero;  // "12 link_downed"
  std::string_view worst;
  bool alarming = false;
};

bool is_alarming(const CheckContext& context, const std::vector<CountedRail>& rails, const CountedRail& rail,
                 const WatchedCounter& counter) {
  constexpr uint64_t kManyErrors = 100;
  constexpr uint64_t kStandsOut = 5;
  const uint64_t count = *rail.count(counter);
  if (counter.kind == CounterKind::congestion || rail.nic->software) return false;
  const double hours = context.host.box.uptime_seconds.value_or(0) / 3600;
  if (counter.kind == CounterKind::link_error)
    return count >= kManyErrors && static_cast<double>(count) >= hours;
  // No switch reboots every day.
  if (counter.kind == CounterKind::link_drop && count >= kManyErrors &&
      static_cast<double>(count) >= hours / 24)
    return true;
  // What all rails have counted alike was a switch's reboot, or a peer's death.
  std::vector<uint64_t> others;
  for (const CountedRail& other : rails) {
    if (&other != &rail && other.count(counter) != nullptr) others.push_back(*other.count(counter));
  }
  if (others.empty() && counter.kind == CounterKind::exhausted) return false;
  return count >= kManyEvents && count / kStandsOut >= lower_median(others);
}

CounterTally tally_counters(const CheckContext& context, const std::vector<CountedRail>& rails,
                            const CountedRail& rail, const std::vector<CounterKind>& kinds) {
  CounterTally tally;
  for (const WatchedCounter& counter : kWatchedCounters) {
    const uint64_t* count = has(kinds, counter.kind) ? rail.count(counter) : nullptr;
    if (count == nullptr) continue;
    tally.seen = tally.seen || rail.vouches(counter);
    // Setting an interface up changes its carrier a few times.
    if (*count < (counter.name == kCarrierDrops ? kManyEvents : 1)) continue;
    tally.nonzero.push_back(fmt::format("{} {}", *count, counter.name));
    const bool alarming = is_alarming(context, rails, rail, counter);
    if (tally.worst.empty() || (alarming && !tally.alarming)) tally.worst = counter.name;
    tally.alarming = tally.alarming || alarming;
  }
  return tally;
}

// Null if ethtool's counters of each of the rail's physical ports were read, or not asked for.
const InterfaceCounters* unread_port(const CheckContext& context, const Nic& nic) {
  return find_where(context.host.details.interfaces, [&](const InterfaceCounters& counters) {
    return counters.values.hidden() &&
           has(nic.physical_interfaces, context.host.interface(counters.interface));
  });
}

Gap why_uncounted(const CheckContext& context, const Nic& nic, bool link_level) {
  const PortCounters* port = port_counters(context, nic);
  if (link_level && nic.transport != Transport::infiniband) {
    const bool hidden = nic.physical_interfaces.empty() || nic.virtual_function;
    if (hidden) return unseen("only the physical port's interface has them");
    return gap_or("ethtool did not report them",
                  fact_of(unread_port(context, nic), &InterfaceCounters::values));
  }
  if (port == nullptr) return unseen("not read");
  const Fact<CounterValues>& source = link_level ? port->standard : port->hardware;
  return source.hidden() ? source.gap() : unseen("the driver has none");
}

// How one group of counters is judged and worded.
struct LifetimeRule {
  std::vector<CounterKind> kinds;
  bool link_level = false;
  const char* counters;  // for when they are not seen
  const char* verb;      // the summary has "many" or "some" between this and the noun
  const char* noun;
  const char* basis;
  const char* if_many;
  const char* if_some;
  const char* fix;
  const char* pass;
};

Findings judge_lifetime(const CheckContext& context, const LifetimeRule& rule) {
  const std::vector<CountedRail> rails = counted_rails(context);
  Findings found;
  bool judged = false;
  for (const CountedRail& rail : rails) {
    const Nic& nic = *rail.nic;
    const CounterTally tally = tally_counters(context, rails, rail, rule.kinds);
    const bool in_part =
        rule.link_level && nic.transport != Transport::infiniband && unread_port(context, nic) != nullptr;
    if ((!tally.seen || in_part) && !(rule.link_level && nic.software)) {
      found.push_back(
          not_seen(context, nic.name, rule.counters, why_uncounted(context, nic, rule.link_level)));
    }
    judged = judged || tally.seen;
    if (tally.nonzero.empty()) continue;
    found.push_back(with_counter(context, nic, tally.worst,
                                 {.status = tally.alarming ? Status::warn : Status::info,
                                  .subject = nic.name,
                                  .summary = fmt::format("{} has {} {} {} since boot", nic.name, rule.verb,
                                                         tally.alarming ? "many" : "some", rule.noun),
                                  .observed = list_of(tally.nonzero),
                                  .expected = "few",
                                  .basis = rule.basis,
                                  .consequence = fmt::format("It has {}. {}", list_of(tally.nonzero),
                                                             tally.alarming ? rule.if_many : rule.if_some),
                                  .fix = tally.alarming ? rule.fix : "",
                                  .owner = Owner::switch_}));
  }
  return without_commands_if_from_node(context, or_pass(found, passed(rule.pass), judged));
}

Findings check_link_errors(const CheckContext& context) {
  return judge_lifetime(
      context,
      {.kinds = {CounterKind::link_error, CounterKind::link_drop},
       .link_level = true,
       .counters = "link error counters",
       .verb = "counted",
       .noun = "link errors",
       .basis =
           "100 errors and one an hour, 100 drops and one a day, or 10 drops and five times the other rails'",
       .if_many = "Corrupt packets are resent, and a drop ends the job.",
       .if_some = "Plugging a cable or rebooting a switch does that.",
       .fix = "see whether they still rise, with `railcheck counters --duration 60s`; if "
              "so, clean or replace the cable and the transceivers",
       .pass = "no rail has counted many link errors"});
}

Findings check_exhausted_retries(const CheckContext& context) {
  return judge_lifetime(context, {.kinds = {CounterKind::exhausted},
                                  .counters = "retry counters",
                                  .verb = "had",
                                  .noun = "connections run out of retries",
                                  .basis = "10, and five times the other rails'",
                                  .if_many = "Each failed a job, and the other rails have far fewer.",
                                  .if_some = "A peer that dies or is killed does that too.",
                                  .fix = "find the part at fault with `railcheck test`",
                                  .pass = "no rail stands out by exhausted retries"});
}

// Real hosts show this one at its ceiling on every port alike, even on Ethernet, where it has no meaning.
bool is_stuck_everywhere(const std::vector<CountedRail>& rails, const WatchedCounter& counter) {
  const auto stuck = [&](const CountedRail& rail) { return rail.saturated(counter); };
  return counter.name == "excessive_buffer_overrun_errors" && rails.size() > 1 &&
         std::all_of(rails.begin(), rails.end(), stuck);
}

Findings check_saturation(const CheckContext& context) {
  const std::vector<CountedRail> rails = counted_rails(context);
  Findings found;
  bool judged = false;
  for (const CountedRail& rail : rails) {
    Strings names;
    Strings harmless;
    const WatchedCounter* first = nullptr;
    for (const WatchedCounter& counter : kWatchedCounters) {
      judged = judged || (rail.has_ceiling(counter) && rail.count(counter) != nullptr);
      if (!rail.saturated(counter)) continue;
      if (is_stuck_everywhere(rails, counter)) {
        harmless.emplace_back(counter.name);
        continue;
      }
      names.emplace_back(counter.name);
      if (first == nullptr) first = &counter;
    }
    const Nic& nic = *rail.nic;
    // Any busy port gets there.
    const uint64_t* waits = lookup(rail.values, "port_xmit_wait");
    if (waits != nullptr && *waits == UINT32_MAX) harmless.emplace_back("port_xmit_wait");
    if (!harmless.empty()) {
      found.push_back(
          {.status = Status::info,
           .subject = nic.name,
           .summary = fmt::format("{} has {} stuck at the maximum", nic.name, list_of(harmless)),
           .consequence =
               "That is common on working hosts, but it counts no more until `perfquery -R` resets it."});
    }
    if (first == nullptr) continue;
    found.push_back({.status = Status::warn,
                     .subject = nic.name,
                     .summary = fmt::format("{} has {} stuck at the maximum", nic.name, list_of(names)),
                     .observed = std::to_string(first->ceiling),
                     .expected = fmt::format("below {}", first->ceiling),
                     .basis = "InfiniBand port counters stop instead of wrapping",
                     .consequence = "It has counted many errors, and new ones no longer show.",
                     .fix = "reset them with `perfquery -R`, and see whether they rise again",
                     .owner = Owner::node,
                     .reproduce = "cat " + port_file(nic, fmt::format("counters/{}", first->name)),
                     .reproduce_shows = std::to_string(first->ceiling)});
  }
  return without_commands_if_from_node(context,
                                       or_pass(found, passed("no error counter is saturated"), judged));
}

Findings check_congestion(const CheckContext& context) {
  const std::vector<CountedRail> rails = counted_rails(context);
  Findings found;
  for (const CountedRail& rail : rails) {
    const CounterTally tally = tally_counters(context, rails, rail, {CounterKind::congestion});
    if (tally.nonzero.empty()) continue;
    const uint64_t* ignored = lookup(rail.values, "rp_cnp_ignored");
    found.push_back(with_counter(
        context, *rail.nic, tally.worst,
        {.status = Status::info,
         .subject = rail.nic->name,
         .summary = rail.nic->name + " has met congestion since boot",
         .observed = list_of(tally.nonzero),
         .consequence = ignored != nullptr && *ignored > 0
                            ? "It ignored some notices: see that ECN's reaction point is enabled."
                            : "Marks and notices are congestion control at work."}));
  }
  return without_commands_if_from_node(context, found);
}

}  // namespace

std::vector<Check> counter_checks() {
  return {
      {.id = "counters.lifetime-errors",
       .title = "No rail has counted many link errors or drops",
       .why = "They point to a cable or transceiver. Warns after 100 errors that average one an hour, or 100 "
              "drops that average one a day. Also warns when a link has gone down 10 times, and five times "
              "as often as the host's other rails.",
       .on_target = check_link_errors,
       .yields_to = "counters.saturated"},
      {.id = "counters.lifetime-retries",
       .title = "No rail stands out by connections that ran out of retries",
       .why = "Each one failed a job. A dead peer does the same on all rails, so it takes 10 and five times "
              "the others'.",
       .on_target = check_exhausted_retries,
       .yields_to = "qos.pfc"},
      {"counters.saturated", "No InfiniBand error counter is stuck at its maximum",
       "A saturated counter hides every new error.", check_saturation},
      {"counters.lifetime-congestion", "Congestion marks and notices (information)",
       "They show congestion control at work, and are no fault.", check_congestion},
  };
}

}  // namespace railcheck::checks
