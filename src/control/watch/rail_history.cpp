#include "control/watch/rail_history.h"

#include <cmath>

#include "analysis/checks/logged_events.h"
#include "analysis/topology/essentials.h"
#include "base/quote.h"
#include "base/statistics.h"
#include "base/text.h"
#include "base/units.h"
#include "hardware/counters.h"

namespace railcheck::watch {
namespace {

using analysis::Nic;

constexpr size_t kDropsKept = 8;
constexpr double kQuietGaps = 5;

// Each count of the link's drops that the target shows.
NameMap<uint64_t> drop_counts(const Host& host, const Nic& nic) {
  NameMap<uint64_t> counts;
  const auto add = [&](CounterSource source, const std::string& device, const Fact<CounterValues>& values) {
    for (const CounterInfo& counter : counter_catalogue()) {
      if (counter.signal != Signal::link_down || counter.source != source) continue;
      if (const uint64_t* value = lookup(values.or_empty(), counter.name))
        counts[fmt::format("{} of {}", counter.name, device)] += *value;
    }
  };
  for (const PortCounters& port : host.details.ports) {
    if (port.port != nic.ref()) continue;
    add(CounterSource::standard, nic.name, port.standard);
    if (counts.empty()) add(CounterSource::hardware, nic.name, port.hardware);
  }
  for (const Interface* interface : nic.physical_interfaces) {
    for (const InterfaceCounters& counters : host.details.interfaces) {
      if (counters.interface == interface->name)
        add(CounterSource::ethtool, interface->name, counters.values);
    }
    // An interface that is handed from pod to pod loses its carrier each time.
    if (interface->carrier_changes.known() && !nic.virtual_function &&
        !analysis::checks::has_own_network(host))
      counts["carrier_changes of " + interface->name] = *interface->carrier_changes / 2;
  }
  return counts;
}

}  // namespace

void RailHistory::count_drops(Rail& rail, const Host& host, const Nic& nic, double now) {
  NameMap<DropSource> sources;
  for (const auto& [name, count] : drop_counts(host, nic)) {
    const DropSource* before = lookup(rail.sources, name);
    DropSource source = before != nullptr ? *before : DropSource{.count = count, .drops = rail.drops};
    const uint64_t drops = count > source.count ? count - source.count : 0;  // a fall is a reset
    if (before != nullptr) source.lag = now - source.read_at;
    source.read_at = now;
    source.count = count;
    source.drops += drops;
    source.times.insert(source.times.end(), std::min<uint64_t>(drops, kDropsKept), now);
    while (source.times.size() > kDropsKept) source.times.erase(source.times.begin());
    sources[name] = std::move(source);
  }
  rail.sources = std::move(sources);
  for (const auto& [name, source] : rail.sources) rail.drops = std::max(rail.drops, source.drops);
}

std::optional<Finding> RailHistory::judge_flaps(const Rail& rail, const Host& host, const Nic& nic,
                                                double now) const {
  NameMap<DropSource> sources = rail.sources;
  // The log also knows the drops from before the first look.
  if (const KernelEvent* logged = analysis::checks::last_link_loss(host, nic)) {
    sources["the kernel's log"].times =
        transformed(logged->seconds, [&](double time) { return now - host.kernel_log->age(time); });
  }
  for (const auto& [name, source] : sources) {
    const std::vector<double>& times = source.times;
    // Judged as at the last drop, so that a slow flap does not clear between two of them.
    if (times.empty() || !analysis::checks::is_flapping({.end_seconds = times.back()}, {.seconds = times}))
      continue;
    std::vector<double> gaps;
    for (size_t i = 1; i < times.size(); ++i) gaps.push_back(times[i] - times[i - 1]);
    if (now - times.back() > std::max(quiet_seconds_, kQuietGaps * median(gaps))) continue;
    return Finding{.check = "port.flaps",
                   .status = Status::warn,
                   .subject = nic.name,
                   .summary = nic.name + " keeps losing its link",
                   .observed = count_of(times.size(), "drop"),
                   .expected = "no repeated drops",
                   .basis = std::string(analysis::checks::kFlappingBasis),
                   .consequence = fmt::format(
                       "It went down {} times in the last {}, by {}. A drop ends the connections "
                       "that run over it.",
                       times.size(), format_seconds(std::ceil(now - times.front() + source.lag)), name),
                   .fix = std::string(analysis::checks::kFlappingFix),
                   .owner = Owner::switch_};
  }
  return std::nullopt;
}

std::optional<Finding> RailHistory::judge_mtu(Rail& rail, const Host& host, const Nic& nic) {
  using analysis::checks::packet_bytes;
  const std::optional<int> mtu = analysis::checks::mtu_of(nic);
  if (!mtu || !nic.active) return std::nullopt;
  rail.mtu = std::max(rail.mtu, *mtu);
  if (packet_bytes(nic, *mtu) == packet_bytes(nic, rail.mtu)) return std::nullopt;
  return Finding{
      .check = kWatchMtu,
      .status = Status::warn,
      .subject = nic.name,
      .summary = fmt::format("{} has MTU {}, and had {}", nic.name, *mtu, rail.mtu),
      .observed = std::to_string(*mtu),
      .expected = std::to_string(rail.mtu),
      .basis = "its own MTU earlier in this watch",
      .consequence = "Its RDMA packets are smaller now, and ends that disagree can fail to connect.",
      .fix = fmt::format("set the MTU to {} again; if the change was meant, restart `railcheck watch`",
                         rail.mtu),
      .owner = analysis::checks::network_owner(host),
      .reproduce = analysis::checks::mtu_evidence(nic).command};
}

std::optional<Finding> RailHistory::judge_loss(const std::string& name, const Rail& rail,
                                               const analysis::Topology& topology) {
  const Host& host = *topology.host;
  Finding finding{.check = kWatchRailLost,
                  .status = Status::fail,
                  .subject = name,
                  .summary = name + " has vanished",
                  .basis = "it was an active rail earlier in this watch",
                  .consequence = "It was an active rail, and is no longer among the RDMA devices.",
                  .fix =
                      "look in `dmesg` for its driver's last words; if it was removed on purpose, restart "
                      "`railcheck watch`",
                  .owner = Owner::node,
                  .reproduce = "ls /sys/class/infiniband"};
  if (const Nic* nic = find_where(topology.nics, [&](const Nic& each) { return each.name == name; })) {
    if (!analysis::checks::is_down(*nic)) return std::nullopt;
    finding.summary = name + " is down";
    finding.consequence = "It was an active rail. A single check would now take it for a spare port.";
    finding.fix = "check the cable, the transceivers and the switch port";
    finding.owner = Owner::switch_;
    finding.reproduce = "cat " + analysis::checks::port_file(*nic, "state");
    return finding;
  }
  if (host.target.kind == TargetKind::pod && !host.target.host_network) return finding;
  if (rail.virtual_function) return std::nullopt;  // they are made, and given to pods, all the time
  const PciDevice* function = host.pci_device(rail.pci);
  const bool may_have_moved =
      !host.drivers.rdma_shared_mode.is(true) && host.interface(rail.interface) == nullptr;
  if (function != nullptr && function->driver.known() &&
      (may_have_moved || function->driver.is("vfio-pci"))) {
    finding.status = Status::unknown;
    finding.summary = name + " is out of sight";
    finding.consequence = "Its card still has a driver, so it may have been given to a pod or a guest.";
    finding.fix = "watch that pod or guest too; if there is none, look in `dmesg`";
  }
  return finding;
}

std::vector<Finding> RailHistory::update(const analysis::Topology& topology, double now) {
  const Host& host = *topology.host;
  const std::string place = host.target.node + " " + host.target.ip;
  if (std::exchange(place_, place) != place) rails_.clear();
  if (std::exchange(boot_, host.machine_id()) != host.machine_id()) {
    for (auto& [name, rail] : rails_) rail.sources.clear();
  }
  std::vector<Finding> findings;
  const size_t had = rails_.size();
  Strings present;
  for (const Nic* nic : topology.rails()) {
    present.push_back(nic->name);
    Rail& rail = rails_[nic->name];
    if (rail.position.empty()) rail.position = nic->rail;
    rail.pci = nic->device->pci.or_empty();
    if (nic->interface != nullptr) rail.interface = nic->interface->name;
    rail.virtual_function = nic->virtual_function;
    rail.was_active = rail.was_active || nic->active;
    count_drops(rail, host, *nic, now);
    if (std::optional<Finding> flaps = judge_flaps(rail, host, *nic, now)) findings.push_back(*flaps);
    if (std::optional<Finding> mtu = judge_mtu(rail, host, *nic)) findings.push_back(*mtu);
  }
  Strings forgotten;
  for (auto& [name, rail] : rails_) {
    rail.lost = false;
    if (has(present, name)) continue;
    // With as many rails as before, they were renamed, or a new pod of this name was given others.
    std::optional<Finding> lost;
    if (rail.was_active && present.size() < had) lost = judge_loss(name, rail, topology);
    if (!lost) {
      forgotten.push_back(name);
    } else if (!analysis::unseen_devices(topology)) {
      rail.lost = lost->status == Status::fail;
      findings.push_back(*lost);
    }
  }
  for (const std::string& name : forgotten) rails_.erase(name);
  for (Finding& finding : findings) finding.target = host.target.name;
  return findings;
}

void RailHistory::complete(std::vector<render::RailSeries>& rails, const std::string& target) const {
  for (const auto& [name, rail] : rails_) {
    if (rail.lost) rails.push_back({.target = target, .device = name, .up = 0});
  }
  for (render::RailSeries& series : rails) {
    const Rail* rail = lookup(rails_, series.device);
    if (rail == nullptr) continue;
    series.rail = rail->position;
    if (!rail->sources.empty()) series.link_drops = static_cast<double>(rail->drops);
  }
}

}  // namespace railcheck::watch
