#include "analysis/checks/rails.h"

#include <cmath>

#include "analysis/topology/nics.h"

namespace railcheck::analysis::checks {
namespace {

// No kernel name holds a slash; one from a doctored snapshot must not lead a command out of its folder.
std::string sysfs_word(std::string_view folder, std::string_view name, std::string_view leaf) {
  return shell_quote(
      std::string(folder).append("/").append(replace_all(name, "/", "_")).append("/").append(leaf));
}

}  // namespace

bool is_down(const Nic& nic) { return nic.port->state.known() && !nic.active; }

Nics working_rails(const CheckContext& context) {
  return filtered(context.topology.rails(), [](const Nic* nic) { return !is_down(*nic); });
}

Nics working_rails(const CheckContext& context, Transport transport) {
  return filtered(working_rails(context), [&](const Nic* nic) { return nic->transport == transport; });
}

Nics rails_like(const Nic& nic, const Nics& rails) {
  return filtered(rails, [&](const Nic* other) {
    return other->transport == nic.transport && other->software == nic.software &&
           !differ(other->device->hca_type, nic.device->hca_type) &&
           !differ(fact_of(other->pci, &PciDevice::device), fact_of(nic.pci, &PciDevice::device));
  });
}

std::string kind_of_rail(const Nic& nic) {
  return fmt::format("{} {} {} {}", static_cast<int>(nic.transport), nic.software,
                     nic.device->hca_type.value_or("?"), fact_of(nic.pci, &PciDevice::device).value_or(0));
}

bool has_own_network(const Host& host) { return in_pod(host) && !host.target.host_network; }

Owner network_owner(const Host& host) {
  const bool named_as_host = host.target.kind == TargetKind::ssh || host.target.kind == TargetKind::slurm;
  return has_own_network(host) && !named_as_host ? Owner::pod : Owner::node;
}

Findings without_commands_if_from_node(const CheckContext& context, Findings findings) {
  if (context.host.node_facts_from.empty()) return findings;
  for (Finding& finding : findings) {
    finding.reproduce.clear();
    finding.reproduce_shows.reset();
    finding.remedy.clear();
  }
  return findings;
}

std::vector<const Gpu*> gpus_on(const CheckContext& context, const Nic& nic) {
  const auto is_it = [&](size_t index) { return &context.topology.nics[index] == &nic; };
  return pointers_where(context.topology.gpus, [&](const Gpu& gpu) { return any_of(gpu.nics, is_it); });
}

std::string dependants_of(const CheckContext& context, const Nic& nic) {
  Strings names = transformed(gpus_on(context, nic), [](const Gpu* gpu) { return gpu->name; });
  if (names.empty()) return "";
  return fmt::format("{} {} on it.", list_of(names), names.size() == 1 ? "depends" : "depend");
}

std::string sentences(const Strings& parts) {
  return join(filtered(parts, [](const std::string& part) { return !part.empty(); }), " ");
}

std::string other_rails(size_t agreeing, size_t all, std::string_view one_verb, std::string_view many_verb) {
  const bool rest = agreeing + 1 == all;
  if (agreeing == 1) return fmt::format("{} other rail {}", rest ? "The" : "One", one_verb);
  return rest ? fmt::format("The other {} rails {}", agreeing, many_verb)
              : fmt::format("{} other rails {}", agreeing, many_verb);
}

std::string rdma_file(const Nic& nic, std::string_view leaf) {
  return sysfs_word("/sys/class/infiniband", nic.device->name, leaf);
}

std::string port_file(const Nic& nic, std::string_view leaf) {
  return rdma_file(nic, fmt::format("ports/{}/{}", nic.port->number, leaf));
}

std::string net_file(std::string_view interface, std::string_view leaf) {
  return sysfs_word("/sys/class/net", interface, leaf);
}

std::string pci_file(std::string_view address, std::string_view leaf) {
  return sysfs_word("/sys/bus/pci/devices", address, leaf);
}

void Readings::add(const std::string& argument, const std::string& value) {
  if (has(arguments_, argument)) return;
  arguments_.push_back(argument);
  values_.push_back(value);
}

// Arguments that differ in one part of their path make a loop, which a person can read.
std::string Readings::command() const {
  const std::string& first = arguments_.front();
  size_t head = first.size();
  size_t tail = first.size();
  for (const std::string& other : arguments_) {
    head = std::min<size_t>(
        head, std::mismatch(first.begin(), first.end(), other.begin(), other.end()).first - first.begin());
    tail = std::min<size_t>(
        tail,
        std::mismatch(first.rbegin(), first.rend(), other.rbegin(), other.rend()).first - first.rbegin());
  }
  const std::string before = first.substr(0, first.find_last_of("/ ", head == 0 ? 0 : head - 1) + 1);
  const std::string after =
      first.substr(std::min(first.find_first_of("/ ", first.size() - tail), first.size()));
  Strings parts;
  for (const std::string& other : arguments_) {
    if (contains(other, "'") || other.size() <= before.size() + after.size()) break;
    parts.push_back(other.substr(before.size(), other.size() - before.size() - after.size()));
  }
  if (parts.size() < 3 || parts.size() != arguments_.size()) return program_ + " " + join(arguments_, " ");
  return fmt::format("for x in {}; do {} {}${{x}}{}; done", join(parts, " "), program_, before, after);
}

Finding Readings::pass(std::string summary) const {
  if (values_.empty()) return passed(std::move(summary));
  return passed(std::move(summary), command(), join(values_, "\n"));
}

uint64_t lower_median(std::vector<uint64_t> values) {
  std::sort(values.begin(), values.end());
  return values.empty() ? 0 : values[(values.size() - 1) / 2];
}

Reproduction rate_evidence(const Nic& nic) {
  const double gbps = nic.bandwidth.link_gbps.value_or(0);
  for (const Interface* interface : {nic.bond, nic.interface}) {
    if (interface != nullptr && interface->speed_mbps.is(std::lround(gbps * 1000))) {
      return {"cat " + net_file(interface->name, "speed"), std::to_string(*interface->speed_mbps)};
    }
  }
  if (!nic.port->rate_gbps.is(gbps) || !nic.port->rate_text.known()) return {};
  return {"cat " + port_file(nic, "rate"), *nic.port->rate_text};
}

std::optional<int> mtu_of(const Nic& nic) {
  if (nic.transport == Transport::infiniband) return nic.rdma_mtu;
  if (nic.transport == Transport::efa || nic.interface == nullptr || !nic.interface->mtu.known()) return {};
  return *nic.interface->mtu;
}

int packet_bytes(const Nic& nic, int mtu) {
  return nic.transport == Transport::infiniband ? mtu : roce_mtu(mtu);
}

Reproduction mtu_evidence(const Nic& nic) {
  const std::string mtu = std::to_string(mtu_of(nic).value_or(0));
  if (nic.transport != Transport::infiniband) return {"cat " + net_file(nic.interface->name, "mtu"), mtu};
  return {fmt::format("ibv_devinfo -d {} -i {} | grep active_mtu", shell_quote(nic.device->name),
                      nic.port->number),
          mtu};
}

Strings mtu_remedy(const CheckContext& context, const Nic& nic, int mtu) {
  if (nic.transport == Transport::infiniband || network_owner(context.host) == Owner::pod) return {};
  // A bond passes its MTU on to its members; a VLAN cannot exceed that of the interface under it.
  std::vector<const Interface*> layers =
      nic.bond != nullptr ? std::vector{nic.bond} : nic.physical_interfaces;
  std::erase_if(layers, [&](const Interface* layer) { return layer->mtu.value_or(0) >= mtu; });
  add_unique(layers, nic.interface);
  return transformed(layers, [&](const Interface* layer) {
    return fmt::format("ip link set dev {} mtu {}", shell_quote(layer->name), mtu);
  });
}

std::vector<LifetimeCount> counters_of(const CheckContext& context, const Nic& nic) {
  std::vector<std::pair<CounterSource, const CounterValues*>> sources;
  const PortRef own_port = nic.ref();
  for (const PortCounters& counters : context.host.details.ports) {
    if (counters.port != own_port) continue;
    sources.emplace_back(CounterSource::standard, &counters.standard.or_empty());
    sources.emplace_back(CounterSource::hardware, &counters.hardware.or_empty());
  }
  // Without physical ports, the counters of its own interface came from the node.
  std::vector<const Interface*> ports = nic.physical_interfaces;
  if (ports.empty() && nic.interface != nullptr) ports.push_back(nic.interface);
  for (const InterfaceCounters& counters : context.host.details.interfaces) {
    if (any_of(ports, [&](const Interface* port) { return port->name == counters.interface; }))
      sources.emplace_back(CounterSource::ethtool, &counters.values.or_empty());
  }
  std::vector<LifetimeCount> counts;  // in the catalogue's order
  for (const auto& [source, values] : sources) {
    for (const auto& [name, value] : *values) {
      const CounterInfo* counter = known_counter(source, name);
      if (counter == nullptr) continue;
      auto place = std::ranges::lower_bound(counts, counter, {}, &LifetimeCount::counter);
      if (place == counts.end() || place->counter != counter) place = counts.insert(place, {counter, 0});
      place->value += value;
    }
  }
  return counts;
}

}  // namespace railcheck::analysis::checks
