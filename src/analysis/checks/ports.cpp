// Whether each rail is up, at its full rate and MTU.

#include "analysis/checks/areas.h"
#include "analysis/checks/links.h"
#include "analysis/topology/nics.h"

namespace railcheck::analysis::checks {
namespace {

// As the kernel prints it: "4: ACTIVE".
std::string state_text(PortState state) {
  std::string name(name_of(state));
  for (char& c : name) c = c == '_' ? c : static_cast<char>(c - 'a' + 'A');
  return fmt::format("{}: {}", static_cast<int>(state), name);
}

const Interface* switched_off_interface(const CheckContext& context, const Nic& nic) {
  if (nic.transport == Transport::infiniband) return nullptr;
  std::vector<const Interface*> layers{nic.bond};
  append(layers, nic.physical_interfaces);
  layers.push_back(context.host.interface(nic.port->netdev.value_or("")));
  const auto* off = find_where(layers, [](const Interface* layer) { return layer && layer->up.is(false); });
  return off == nullptr ? nullptr : *off;
}

Finding rail_not_active(const CheckContext& context, const Nic& nic) {
  const PortState state = *nic.port->state;
  const std::string observed = state_text(state).substr(3);
  const std::string physical = nic.port->physical_state.value_or("");
  Finding finding{.status = Status::fail,
                  .subject = nic.name,
                  .summary = nic.name + " is down",
                  .observed = physical.empty() ? observed : fmt::format("{} ({})", observed, physical),
                  .expected = "ACTIVE",
                  .basis = "it is a rail: " + nic.role_reason,
                  .fix = "check the cable, the transceivers and the switch port",
                  .owner = Owner::switch_,
                  .reproduce = "cat " + port_file(nic, "state"),
                  .reproduce_shows = state_text(state)};
  std::string cause = fmt::format("The port's state is {}.", finding.observed);
  if (nic.transport == Transport::infiniband && (state == PortState::init || state == PortState::armed)) {
    finding.summary = nic.name + " has a link, but no subnet manager has activated it";
    finding.fix =
        "start the subnet manager (opensm, UFM or the switch's own), and check that it reaches this port";
  } else if (const Interface* off = switched_off_interface(context, nic)) {
    cause = fmt::format("The interface {} is switched off.", off->name);
    finding.fix = fmt::format("`ip link set dev {} up`", shell_quote(off->name));
    finding.owner = network_owner(context.host);
    finding.remedy = {fmt::format("ip link set dev {} up", shell_quote(off->name))};
  }
  finding.consequence = sentences(
      {cause, why_link_is_down(context, nic), "The rail carries nothing.", dependants_of(context, nic)});
  return finding;
}

Findings check_port_state(const CheckContext& context) {
  Findings found;
  Readings readings;
  for (const Nic* nic : context.topology.rails()) {
    const Fact<PortState>& state = nic->port->state;
    if (nic->transport == Transport::unknown && nic->port->link_layer.hidden())
      found.push_back(not_seen(context, nic->name, "link layer", nic->port->link_layer.gap()));
    if (!state.known()) {
      found.push_back(not_seen(context, nic->name, "port state", state.gap()));
    } else if (is_down(*nic)) {
      found.push_back(rail_not_active(context, *nic));
    } else {
      readings.add(port_file(*nic, "state"), state_text(*state));
    }
  }
  return or_pass(found, readings.pass(count_of(readings.size(), "rail") + " active"), readings.size() > 0);
}

Finding slow_rail(const CheckContext& context, const Nic& nic, double expected, const std::string& peers) {
  const double gbps = *nic.bandwidth.link_gbps;
  const Reproduction evidence = rate_evidence(nic);
  return {.status = Status::fail,
          .subject = nic.name,
          .summary = fmt::format("{} runs at {}, not {}", nic.name, format_gbps(gbps), format_gbps(expected)),
          .observed = format_gbps(gbps),
          .expected = format_gbps(expected),
          .basis = peers.empty() ? "the policy" : "the other rails",
          .consequence = sentences(
              {"A collective runs at the pace of its slowest rail.", dependants_of(context, nic), peers}),
          .fix =
              "check the cable, the transceivers and the switch port's speed; if the rail is a bond, check "
              "each member",
          .owner = Owner::switch_,
          .reproduce = evidence.command,
          .reproduce_shows = evidence.shows};
}

// The rates of the rails like one rail.
struct LikeRates {
  size_t comparable = 0;
  Majority<double> best;  // of the comparable ones
  double fastest = 0;
};

LikeRates like_rates(const Nic& nic, const Nics& rails) {
  std::vector<double> rates;
  double fastest = 0;
  for (const Nic* other : rails_like(nic, rails)) {
    const std::optional<double> gbps = other->bandwidth.link_gbps;
    fastest = std::max(fastest, gbps.value_or(0));
    // A rate that may hide a bond says nothing against one that has been added up.
    if (gbps && (!nic.bandwidth.lower_bound || other->bandwidth.lower_bound)) rates.push_back(*gbps);
  }
  return {rates.size(), greatest_of(rates), fastest};
}

Findings check_port_rate(const CheckContext& context) {
  Findings found;
  Readings readings;
  const Nics rails = working_rails(context);
  const std::optional<double> wanted = context.policy.rail_gbps;
  NameMap<LikeRates> rates;
  bool judged = false;
  for (const Nic* nic : rails) {
    const std::optional<double> gbps = nic->bandwidth.link_gbps;
    // EFA reports 100 Gb/s whatever it carries.
    if (!gbps || nic->transport == Transport::efa) {
      if (wanted || (!gbps && !nic->software && nic->transport != Transport::efa)) {
        found.push_back(not_seen(context, nic->name, "link rate",
                                 gap_or("the device reports no true rate", nic->port->rate_gbps),
                                 "measure the rate with `railcheck test`"));
      }
      continue;
    }
    const std::string kind = kind_of_rail(*nic) + (nic->bandwidth.lower_bound ? "+" : "");
    const auto& [comparable, best, fastest] =
        remembered(rates, kind, [&] { return like_rates(*nic, rails); });
    judged = judged || wanted || comparable > 1;
    if (const Reproduction evidence = rate_evidence(*nic); evidence.shows) {
      readings.add(evidence.command.substr(std::string_view("cat ").size()), *evidence.shows);
    }
    if (*gbps >= wanted.value_or(fastest)) continue;
    if (nic->bandwidth.lower_bound && *gbps >= best.value) {
      found.push_back(not_seen(context, nic->name, "link rate",
                               gap_or("the port may be a bond, whose rate is higher than the one reported",
                                      fact_of(nic->interface, &Interface::speed_mbps))));
    } else if (wanted) {
      found.push_back(slow_rail(context, *nic, *wanted, ""));
    } else {
      found.push_back(slow_rail(context, *nic, best.value,
                                fmt::format("{} at {}.", other_rails(best.count, comparable, "runs", "run"),
                                            format_gbps(best.value))));
      if (is_small_minority(best.count, comparable)) found.back().status = Status::warn;
    }
  }
  return or_pass(
      found, readings.pass(wanted ? "every rail has the policy's rate" : "similar rails have the same rate"),
      judged);
}

Finding odd_mtu(const CheckContext& context, const Nic& nic, int expected, const std::string& peers) {
  const int mtu = *mtu_of(nic);
  const bool infiniband = nic.transport == Transport::infiniband;
  const int packets = packet_bytes(nic, mtu);
  const int expected_packets = packet_bytes(nic, expected);
  const Reproduction evidence = mtu_evidence(nic);
  return {
      .status = peers.empty() && packets != expected_packets ? Status::fail : Status::warn,
      .subject = nic.name,
      .summary = fmt::format("{} has MTU {}, not {}", nic.name, mtu, expected),
      .observed = std::to_string(mtu),
      .expected = std::to_string(expected),
      .basis = peers.empty() ? "the policy" : "the other rails",
      .consequence = sentences({packets == expected_packets
                                    ? "RDMA packets keep their size, but the end with the larger MTU can "
                                      "send TCP frames that the other end drops."
                                    : fmt::format("The rail's RDMA packets hold {} bytes instead of {}, and "
                                                  "ends that disagree can fail to connect.",
                                                  packets, expected_packets),
                                peers}),
      .fix = infiniband
                 ? fmt::format(
                       "set the MTU to {} for the partition, in the subnet manager, and on the switch port",
                       expected)
                 : fmt::format("set the MTU to {} on the rail's interface and on its switch port", expected),
      .owner = infiniband ? Owner::switch_ : network_owner(context.host),
      .reproduce = evidence.command,
      .reproduce_shows = evidence.shows,
      .remedy = mtu_remedy(context, nic, expected)};
}

Finding small_mtu(const Nic& nic) {
  const int mtu = *mtu_of(nic);
  const Reproduction evidence = mtu_evidence(nic);
  return {.status = Status::info,
          .subject = nic.name,
          .summary =
              fmt::format("{} has MTU {}, so its RDMA packets hold {} bytes", nic.name, mtu, roce_mtu(mtu)),
          .observed = std::to_string(mtu),
          .consequence =
              "An MTU of 4192 or more on every port of the path allows packets of 4096 bytes, which gives a "
              "few percent more bandwidth.",
          .reproduce = evidence.command,
          .reproduce_shows = evidence.shows};
}

Gap why_no_mtu(const Host& host, const Nic& nic) {
  if (nic.transport != Transport::infiniband) {
    return gap_or("the rail's interface is not visible", host.network.interfaces,
                  fact_of(nic.interface, &Interface::mtu));
  }
  const VerbsDevice* device = host.verbs_device(nic.device->name);
  const VerbsPort* port = device == nullptr || device->ports.empty() ? nullptr : &device->ports.front();
  return gap_or("libibverbs did not report it", host.verbs, fact_of(port, &VerbsPort::active_mtu));
}

// The MTUs of the rails like one rail.
struct LikeMtus {
  size_t known = 0;
  std::vector<int> larger;  // those that give larger packets
};

LikeMtus like_mtus(const Nic& nic, int packets, const Nics& rails) {
  LikeMtus mtus;
  for (const Nic* other : rails_like(nic, rails)) {
    const std::optional<int> theirs = mtu_of(*other);
    if (theirs) ++mtus.known;
    if (theirs && packet_bytes(*other, *theirs) > packets) mtus.larger.push_back(*theirs);
  }
  return mtus;
}

Findings check_port_mtu(const CheckContext& context) {
  NameMap<LikeMtus> mtus;
  constexpr int kLargestRdmaMtu = 4096;
  Findings found;
  Readings readings;
  const Nics rails = working_rails(context);
  bool judged = false;
  for (const Nic* nic : rails) {
    const bool infiniband = nic->transport == Transport::infiniband;
    const std::optional<int> mtu = mtu_of(*nic);
    std::optional<int> wanted = context.policy.mtu;
    if (wanted && infiniband) wanted = std::min(*wanted, kLargestRdmaMtu);
    if (!mtu) {
      if (nic->transport == Transport::efa || nic->transport == Transport::unknown) continue;
      found.push_back(not_seen(context, nic->name, "MTU", why_no_mtu(context.host, *nic)));
      continue;
    }
    const int packets = packet_bytes(*nic, *mtu);
    const auto& [like, larger] = remembered(mtus, fmt::format("{} {}", kind_of_rail(*nic), packets),
                                            [&] { return like_mtus(*nic, packets, rails); });
    judged = judged || wanted || like > 1;
    if (!infiniband) readings.add(net_file(nic->interface->name, "mtu"), std::to_string(*mtu));
    if (wanted && (*mtu < *wanted || packets != packet_bytes(*nic, *wanted))) {
      found.push_back(odd_mtu(context, *nic, *wanted, ""));
    } else if (!wanted && !larger.empty()) {
      const Majority<int> usual = majority_of(larger);
      found.push_back(
          odd_mtu(context, *nic, usual.value,
                  fmt::format("{} {}.", other_rails(usual.count, like, "has", "have"), usual.value)));
      if (is_small_minority(larger.size(), like)) found.back().remedy.clear();
    } else if (!wanted && nic->transport == Transport::roce && roce_mtu(*mtu) < kLargestRdmaMtu) {
      found.push_back(small_mtu(*nic));
    }
  }
  return or_pass(found,
                 readings.pass(context.policy.mtu ? "every rail has the policy's MTU"
                                                  : "similar rails have the same RDMA MTU"),
                 judged);
}

}  // namespace

std::vector<Check> port_checks() {
  return {
      {.finding = {"port.state", "Every rail is active",
                   "A rail that is down, or that no subnet manager has activated, carries nothing. Spare and "
                   "front-end ports are not judged."},
       .on_target = check_port_state,
       .yields_to = "port.guid"},
      {.finding = {"port.rate",
                   "Every rail has the same rate as the host's other rails, or the policy's rate",
                   "A link that trained low stays active, and sets the pace of every collective."},
       .on_target = check_port_rate,
       .yields_to = "bond.members"},
      {.finding = {"port.mtu", "Every rail has the same MTU as the host's other rails, or the policy's MTU",
                   "The RDMA MTU follows from the Ethernet MTU, and ends that disagree can fail to connect."},
       .on_target = check_port_mtu,
       .yields_to = "port.gid"},
  };
}

}  // namespace railcheck::analysis::checks
