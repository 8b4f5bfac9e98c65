// Lifetime counters. They hold every switch reboot and every killed job since boot, so only a count that is
// large, or far above the other rails', is a warning. `railcheck counters` judges what moves now.

#include "analysis/checks/areas.h"
#include "analysis/checks/logged_events.h"

namespace railcheck::analysis::checks {
namespace {

// Half of the interface's carrier_changes. It stands in where the port's own count of drops is hidden.
const CounterInfo& carrier_losses() {
  static const CounterInfo kCarrierLosses{.name = "the number of carrier losses",
                                          .signal = Signal::link_down};
  return kCarrierLosses;
}

struct CountedRail {
  const Nic* nic = nullptr;
  std::vector<LifetimeCount> counts;

  const LifetimeCount* count(const CounterInfo& counter) const {
    return find_where(counts, [&](const LifetimeCount& each) { return each.counter == &counter; });
  }
  bool is_infiniband_counter(const CounterInfo& counter) const {
    return counter.source == CounterSource::standard && nic->transport == Transport::infiniband;
  }
  // Of InfiniBand's standard counters, only the count of drops means anything on Ethernet.
  bool applies(const CounterInfo& counter) const {
    return counter.source != CounterSource::standard || is_infiniband_counter(counter) ||
           counter.signal == Signal::link_down;
  }
  // Other counters can show a bad cable, but their zero does not prove a good one.
  bool sees_the_wire(const CounterInfo& counter) const {
    return counter.source == CounterSource::ethtool || is_infiniband_counter(counter);
  }
};

std::vector<CountedRail> counted_rails(const CheckContext& context) {
  std::vector<CountedRail> rails;
  for (const Nic* nic : working_rails(context)) {
    if (nic->transport == Transport::efa) continue;
    CountedRail& rail = rails.emplace_back(CountedRail{nic, counters_of(context, *nic)});
    const auto counts_drops = [&](const LifetimeCount& count) {
      return count.counter->signal == Signal::link_down && rail.sees_the_wire(*count.counter);
    };
    // An interface that is handed from pod to pod loses its carrier each time.
    if (any_of(rail.counts, counts_drops) || nic->virtual_function || has_own_network(context.host)) continue;
    uint64_t losses = 0;
    for (const Interface* port : nic->physical_interfaces) losses += port->carrier_changes.value_or(0) / 2;
    rail.counts.push_back({&carrier_losses(), losses});
  }
  return rails;
}

// Counts keep rising, so the command shows only that this one is not zero.
Finding with_counter(const CheckContext& context, const Nic& nic, const CounterInfo& counter,
                     Finding finding) {
  std::string_view name = counter.name;
  if (&counter == &carrier_losses()) {
    finding.reproduce = "grep -H .";
    for (const Interface* interface : nic.physical_interfaces)
      finding.reproduce += " " + net_file(interface->name, "carrier_changes");
    name = "carrier_changes";
  } else if (counter.source == CounterSource::standard) {
    finding.reproduce = "grep -Hvx 0 " + port_file(nic, fmt::format("counters/{}", name));
  } else if (counter.source == CounterSource::hardware) {
    finding.reproduce =
        has_own_network(context.host)
            ? fmt::format("rdma statistic show link {} | grep -o '{} [1-9][0-9]*'",
                          shell_quote(fmt::format("{}/{}", nic.device->name, nic.port->number)), name)
            : "grep -Hvx 0 " + port_file(nic, fmt::format("hw_counters/{}", name));
  } else {
    const Strings commands = transformed(nic.physical_interfaces, [](const Interface* port) {
      return "ethtool -S " + shell_quote(port->name);
    });
    finding.reproduce = fmt::format("({}) | grep '{}: [1-9]'", join(commands, "; "), name);
  }
  finding.reproduce_shows = name;
  return finding;
}

// What some counters of a rail add up to.
struct CounterTally {
  Strings nonzero;  // "12 link_downed"
  const CounterInfo* worst = nullptr;
  bool alarming = false;
};

constexpr uint64_t kManyEvents = 10;

bool is_alarming(const CheckContext& context, const std::vector<CountedRail>& rails, const CountedRail& rail,
                 const LifetimeCount& count) {
  constexpr uint64_t kManyErrors = 100;
  constexpr uint64_t kStandsOut = 5;
  if (rail.nic->software) return false;
  const double hours = context.host.system.uptime_seconds.value_or(0) / 3600;
  const auto many = [&](double periods) {
    return count.value >= kManyErrors && static_cast<double>(count.value) >= periods;
  };
  // What all rails have counted alike was a switch's reboot, or a peer's death.
  std::vector<uint64_t> others;
  for (const CountedRail& other : rails) {
    const LifetimeCount* same = &other != &rail ? other.count(*count.counter) : nullptr;
    if (same != nullptr) others.push_back(same->value);
  }
  const bool stands_out = count.value >= kManyEvents && count.value / kStandsOut >= lower_median(others);
  const KernelEvent* last_drop =
      count.counter->signal == Signal::link_down ? last_link_loss(context.host, *rail.nic) : nullptr;
  if (last_drop != nullptr && context.host.kernel_log->age(*last_drop) > kDaySeconds) return false;
  switch (count.counter->signal) {
    case Signal::link_error:
      return many(hours);
    case Signal::link_down:
    case Signal::link_retrained:
      return many(hours / 24) || stands_out;  // no switch reboots every day
    case Signal::pcie_error:
      return many(hours) && stands_out && !others.empty();
    case Signal::retries_exhausted:
    case Signal::unready_exhausted:
      return stands_out && !others.empty();
    default:
      return false;
  }
}

template <typename Predicate>
CounterTally tally_counters(const CheckContext& context, const std::vector<CountedRail>& rails,
                            const CountedRail& rail, const Predicate& is_wanted) {
  CounterTally tally;
  for (const LifetimeCount& count : rail.counts) {
    // Setting an interface up changes its carrier a few times.
    const uint64_t least = count.counter == &carrier_losses() ? kManyEvents : 1;
    if (count.value < least || !is_wanted(*count.counter) || !rail.applies(*count.counter)) continue;
    tally.nonzero.push_back(fmt::format("{} is {}", count.counter->name, count.value));
    const bool alarming = is_alarming(context, rails, rail, count);
    if (tally.worst == nullptr || (alarming && !tally.alarming)) tally.worst = count.counter;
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
  if (link_level && nic.transport != Transport::infiniband) {
    const bool hidden = nic.physical_interfaces.empty() || nic.virtual_function;
    if (hidden) return unseen("only the physical port's interface has them");
    return gap_or("ethtool did not report them",
                  fact_of(unread_port(context, nic), &InterfaceCounters::values));
  }
  const PortRef own = nic.ref();
  const PortCounters* port =
      find_where(context.host.details.ports, [&](const PortCounters& each) { return each.port == own; });
  if (port == nullptr) return unseen("not read");
  const Fact<CounterValues>& source = link_level ? port->standard : port->hardware;
  return source.hidden() ? source.gap() : unseen("the driver has none");
}

// How one group of counters is judged and worded.
struct LifetimeRule {
  std::vector<Signal> signals;
  bool link_level = false;
  const char* counters = nullptr;  // for when they are not seen; null if most drivers have none
  const char* verb;                // the summary has "many" or "some" between this and the noun
  const char* noun;
  const char* basis;
  const char* if_many;
  const char* if_some;
  const char* fix;
  const char* pass;
  Owner owner = Owner::switch_;
};

Findings judge_lifetime(const CheckContext& context, const LifetimeRule& rule) {
  const std::vector<CountedRail>& rails = context.once(counted_rails);
  Findings found;
  bool judged = false;
  for (const CountedRail& rail : rails) {
    const Nic& nic = *rail.nic;
    const auto is_wanted = [&](const CounterInfo& counter) { return has(rule.signals, counter.signal); };
    const CounterTally tally = tally_counters(context, rails, rail, is_wanted);
    const bool seen = std::ranges::any_of(rail.counts, [&](const LifetimeCount& count) {
      return is_wanted(*count.counter) && (!rule.link_level || rail.sees_the_wire(*count.counter));
    });
    const bool in_part =
        rule.link_level && nic.transport != Transport::infiniband && unread_port(context, nic) != nullptr;
    if ((!seen || in_part) && rule.counters != nullptr && !(rule.link_level && nic.software)) {
      found.push_back(
          not_seen(context, nic.name, rule.counters, why_uncounted(context, nic, rule.link_level)));
    }
    judged = judged || seen;
    if (tally.nonzero.empty()) continue;
    found.push_back(with_counter(context, nic, *tally.worst,
                                 {.status = tally.alarming ? Status::warn : Status::info,
                                  .subject = nic.name,
                                  .summary = fmt::format("{} has {} {} {} since boot", nic.name, rule.verb,
                                                         tally.alarming ? "many" : "some", rule.noun),
                                  .observed = list_of(tally.nonzero),
                                  .expected = "few",
                                  .basis = rule.basis,
                                  .consequence = fmt::format("Since boot, {}. {}", list_of(tally.nonzero),
                                                             tally.alarming ? rule.if_many : rule.if_some),
                                  .fix = tally.alarming ? rule.fix : "",
                                  .owner = rule.owner}));
  }
  return without_commands_if_from_node(context, or_pass(found, passed(rule.pass), judged));
}

Findings check_link_errors(const CheckContext& context) {
  return judge_lifetime(
      context, {.signals = {Signal::link_error, Signal::link_down, Signal::link_retrained},
                .link_level = true,
                .counters = "link error counters",
                .verb = "counted",
                .noun = "link errors",
                .basis = "the limits: 100 errors that average one an hour, 100 drops that average one a day, "
                         "or 10 drops if that is five times as many as the other rails have",
                .if_many = "Corrupt packets must be sent again, and a link that goes down ends the job.",
                .if_some = "A few are normal after a cable is plugged in or a switch reboots.",
                .fix = "run `railcheck counters --duration 60s`; if the errors still rise, clean or replace "
                       "the cable and the transceivers",
                .pass = "no rail has counted many link errors"});
}

Findings check_exhausted_retries(const CheckContext& context) {
  return judge_lifetime(
      context, {.signals = {Signal::retries_exhausted, Signal::unready_exhausted},
                .counters = "retry counters",
                .verb = "had",
                .noun = "connections run out of retries",
                .basis = "the limit: 10, if that is five times as many as the other rails have",
                .if_many = "Each such connection fails a job, and the other rails have had far fewer.",
                .if_some = "That also happens when a peer crashes or is killed.",
                .fix = "find the part at fault with `railcheck test`",
                .pass = "no rail has run out of retries much more often than the others"});
}

Findings check_pcie_recoveries(const CheckContext& context) {
  return judge_lifetime(
      context,
      {.signals = {Signal::pcie_error},
       .verb = "counted",
       .noun = "PCIe link recoveries",
       .basis =
           "the limit: 100 that average one an hour, if that is five times as many as the other rails have",
       .if_many = "Each recovery stalls the card's transfers.",
       .if_some = "A few are normal at boot, and when the link changes speed.",
       .fix = "run `railcheck counters --duration 60s`; if the recoveries still rise, reseat the card or "
              "move it to another slot",
       .pass = "no rail has many more PCIe link recoveries than the others",
       .owner = Owner::node});
}

bool is_saturated(const LifetimeCount* count) {
  return count != nullptr && count->counter->saturating_bits > 0 &&
         count->value == (uint64_t{1} << count->counter->saturating_bits) - 1;
}

// Real hosts show this one at its ceiling on every port alike, even on Ethernet, where it has no meaning.
bool is_stuck_everywhere(const std::vector<CountedRail>& rails, const CounterInfo& counter) {
  const auto stuck = [&](const CountedRail& rail) {
    return rail.applies(counter) && is_saturated(rail.count(counter));
  };
  return counter.name == "excessive_buffer_overrun_errors" && rails.size() > 1 &&
         std::ranges::all_of(rails, stuck);
}

Findings check_saturation(const CheckContext& context) {
  const std::vector<CountedRail>& rails = context.once(counted_rails);
  Findings found;
  bool judged = false;
  for (const CountedRail& rail : rails) {
    Strings names;
    Strings harmless;
    const LifetimeCount* first = nullptr;
    for (const LifetimeCount& count : rail.counts) {
      const CounterInfo& counter = *count.counter;
      const bool narrow = rail.is_infiniband_counter(counter) && counter.saturating_bits < 32;
      judged = judged || narrow;
      if (!is_saturated(&count)) continue;
      // Any busy port fills its count of waits.
      if (counter.signal == Signal::credit_wait || is_stuck_everywhere(rails, counter)) {
        harmless.push_back(counter.name);
      } else if (narrow) {
        names.push_back(counter.name);
        if (first == nullptr) first = &count;
      }
    }
    const Nic& nic = *rail.nic;
    if (!harmless.empty()) {
      found.push_back(
          {.status = Status::info,
           .subject = nic.name,
           .summary = fmt::format("{} has {} stuck at the maximum", nic.name, list_of(harmless)),
           .consequence =
               "That is common on healthy hosts. The counter stays there until `perfquery -R` resets it."});
    }
    if (first == nullptr) continue;
    found.push_back(
        {.status = Status::warn,
         .subject = nic.name,
         .summary = fmt::format("{} has {} stuck at the maximum", nic.name, list_of(names)),
         .observed = std::to_string(first->value),
         .expected = fmt::format("below {}", first->value),
         .basis = "InfiniBand port counters stop instead of wrapping",
         .consequence = "The port has counted many errors, and new ones no longer show.",
         .fix = fmt::format(
             "reset the counters with `perfquery -R -C {} -P {}`, and check whether they rise again",
             shell_quote(nic.device->name), nic.port->number),
         .owner = Owner::node,
         .reproduce = "cat " + port_file(nic, fmt::format("counters/{}", first->counter->name)),
         .reproduce_shows = std::to_string(first->value)});
  }
  return without_commands_if_from_node(context,
                                       or_pass(found, passed("no error counter is saturated"), judged));
}

Findings check_congestion(const CheckContext& context) {
  const std::vector<CountedRail>& rails = context.once(counted_rails);
  Findings found;
  for (const CountedRail& rail : rails) {
    const CounterTally tally = tally_counters(context, rails, rail, [](const CounterInfo& counter) {
      return counter.signal == Signal::congestion || counter.signal == Signal::notice_ignored ||
             counter.name == "port_xmit_discards";
    });
    if (tally.nonzero.empty()) continue;
    const bool ignored = std::ranges::any_of(rail.counts, [](const LifetimeCount& count) {
      return count.counter->signal == Signal::notice_ignored && count.value > 0;
    });
    found.push_back(with_counter(
        context, *rail.nic, *tally.worst,
        {.status = Status::info,
         .subject = rail.nic->name,
         .summary = rail.nic->name + " has met congestion since boot",
         .observed = list_of(tally.nonzero),
         .consequence =
             ignored ? "The NIC ignored some congestion notices. Check that ECN's reaction point is enabled."
                     : "ECN marks and congestion notices show that congestion control works."}));
  }
  return without_commands_if_from_node(context, found);
}

}  // namespace

std::vector<Check> counter_checks() {
  return {
      {.finding = {"counters.lifetime-errors", "No rail has counted many link errors or drops",
                   "Link errors point to a cable or transceiver. Warns after 100 errors that average one an "
                   "hour, or 100 drops that average one a day. Also warns when a link has gone down 10 "
                   "times, and five times as often as the host's other rails, unless the kernel's log shows "
                   "that the last drop is over a day old."},
       .on_target = check_link_errors,
       .yields_to = "counters.saturated, port.flaps, link.module, link.signal"},
      {.finding = {"counters.lifetime-retries",
                   "No rail has run out of retries much more often than the others",
                   "A connection that runs out of retries fails its job. A dead peer causes that on every "
                   "rail, so the check warns only after 10, and only if that is five times as many as the "
                   "host's other rails have."},
       .on_target = check_exhausted_retries,
       .yields_to = "qos.pfc"},
      {{"counters.lifetime-pcie", "No rail has many more PCIe link recoveries than the others",
        "Recoveries point to the slot or the riser. Warns after 100 that average one an hour, if that is "
        "five times as many as the host's other rails have."},
       check_pcie_recoveries},
      {{"counters.saturated", "No InfiniBand error counter is stuck at its maximum",
        "A saturated counter hides every new error."},
       check_saturation},
      {{"counters.lifetime-congestion", "Congestion marks and notices (information)",
        "Marks and notices show that congestion control works, and are not a fault."},
       check_congestion},
  };
}

}  // namespace railcheck::analysis::checks
