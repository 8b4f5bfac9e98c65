#include "unit/control/fabric/simulation.h"

#include <cmath>
#include <numbers>

#include "base/text.h"
#include "control/fabric/builtin_tests.h"
#include "protocol/inspection.h"

namespace railcheck::test {
namespace {

// The simulated probe sends no requests, so all that reaches an agent is the reading of counters.
class CounterAgent final : public fleet::Agent {
 public:
  CounterAgent(const SimulatedFleet& fleet, std::string target) : fleet_(fleet), target_(std::move(target)) {}

  void stop(const fleet::Worker& /*worker*/) override {}

 protected:
  uint64_t send(const fleet::Worker& /*worker*/, std::string_view method, std::string /*body*/,
                double /*seconds*/) override {
    return method == protocol::ReadDetails::kMethod ? 1 : 0;
  }
  Result<std::string> receive(uint64_t reads_counters) override {
    if (reads_counters == 0 || !fleet_.counters) return fail("not simulated");
    return to_json(fleet_.counters(target_));
  }

 private:
  const SimulatedFleet& fleet_;
  std::string target_;
};

Host simulated_host(const Shape& shape, size_t node, size_t pod) {
  Host host;
  host.target = {
      .name = shape.pods_per_node > 1 ? fmt::format("n{}-{}", node, pod) : fmt::format("n{}", node),
      .kind = TargetKind::pod,
      .node = fmt::format("n{}", node)};
  host.system.boot_id = host.target.node;
  if (shape.prefill_nodes > 0) host.target.role = node < shape.prefill_nodes ? "prefill" : "decode";
  if (shape.nodes_per_group > 0)
    host.target.node_labels["leaf"] = fmt::format("g{}", node / shape.nodes_per_group);
  host.rdma = std::vector<RdmaDevice>(shape.rails);
  for (size_t rail = 0; rail < shape.rails; ++rail) {
    const Gid gid{3, fmt::format("10.{}.{}.{}", rail, node / 250, node % 250 + 1), GidType::v2};
    (*host.rdma)[rail] = {
        .name = fmt::format("mlx5_{}", rail),
        .ports = {{.state = PortState::active, .link_layer = LinkLayer::ethernet, .gids = std::vector{gid}}}};
  }
  return host;
}

analysis::Topology simulated_topology(const Shape& shape, const Host& host) {
  analysis::Topology topology{.host = &host};
  for (const RdmaDevice& device : *host.rdma) {
    analysis::Nic nic{.name = device.name, .device = &device, .port = &device.ports.front()};
    nic.transport = analysis::Transport::roce;
    nic.software = shape.software;
    nic.active = true;
    nic.rail = fmt::format("rail {}", topology.nics.size());
    nic.identity = host.target.node + " " + device.name;
    nic.gid = &nic.port->gids->front();
    nic.rdma_mtu = 4096;
    if (!shape.software) nic.bandwidth.link_gbps = 400;
    topology.nics.push_back(std::move(nic));
  }
  return topology;
}

}  // namespace

// SplitMix64.
uint64_t Dice::next() {
  uint64_t value = state_ += 0x9e3779b97f4a7c15;
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

double Dice::between(double low, double high) {
  return low + (high - low) * static_cast<double>(next() >> 11) * 0x1p-53;
}

double Dice::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - between(0, 1)));
  return radius * std::cos(between(0, 2 * std::numbers::pi));
}

Result<std::shared_ptr<fleet::Agent>> SimulatedFleet::connect(const Target& target) {
  const std::lock_guard lock(mutex_);
  if (const auto* open = lookup(open_, target.name)) return *open;
  if (open_.size() >= most_streams) {
    const auto idle = std::find_if(oldest_first_.begin(), oldest_first_.end(),
                                   [&](const std::string& name) { return open_.at(name).use_count() == 1; });
    if (idle == oldest_first_.end()) {
      ++refused;
      return fail("all streams are in use");
    }
    open_.erase(*idle);
    oldest_first_.erase(idle);
  }
  oldest_first_.push_back(target.name);
  ++streams_opened;
  peak_streams = std::max(peak_streams, open_.size() + 1);
  return open_[target.name] = std::make_shared<CounterAgent>(*this, target.name);
}

Simulation::Simulation(const Shape& shape) : shape_(shape) {
  policy.group_label = "leaf";
  for (size_t node = 0; node < shape.nodes; ++node) {
    for (size_t pod = 0; pod < shape.pods_per_node; ++pod) hosts.push_back(simulated_host(shape, node, pod));
  }
  for (const Host& host : hosts) topologies.push_back(simulated_topology(shape, host));
  for (const analysis::Topology& topology : topologies) targets_.push_back(&topology);
}

fabric::TestContext Simulation::context() {
  return {fleet, targets_, policy, options, [this](std::string_view line) { stage = line; }, threads};
}

fabric::PairwiseTest Simulation::test() {
  return {.probe = [this](const fabric::Flow& flow, const fabric::TestOptions&) { return measure(flow); },
          .verbs = {Verb::write},
          .reaches = true,
          .lanes =
              [this](const fabric::FlowEnd&, const fabric::FlowEnd&, const fabric::TestOptions&) {
                return shape_.uplinks > 0 ? options.queue_pairs.value_or(16) : 1;
              }};
}

const fabric::Participants& Simulation::participants() {
  if (!participants_) participants_ = fabric::choose_participants(context(), test(), enrolment_);
  return *participants_;
}

Place Simulation::place(size_t port) { return place_of(participants().ends[port]); }

Place Simulation::place_of(const fabric::FlowEnd& end) const {
  const auto target = static_cast<size_t>(end.topology - topologies.data());
  const size_t node = target / shape_.pods_per_node;
  return {target, node, static_cast<size_t>(end.nic - end.topology->nics.data()),
          shape_.nodes_per_group > 0 ? node / shape_.nodes_per_group : 0};
}

Report Simulation::run(uint64_t seed) {
  dice_ = Dice(seed);
  options.label_seed = seed;
  const fabric::Participants& ports = participants();
  Report report = enrolment_;
  rounds = fabric::run_pairwise(context(), "rdma", test(), ports, report);
  conclude(report, false);
  return report;
}

Report Simulation::run_ping(uint64_t seed) {
  dice_ = Dice(seed);
  options.label_seed = seed;
  fabric::PairwiseTest pings = fabric::ping_test();
  pings.probe = [this](const fabric::Flow& flow, const fabric::TestOptions&) { return ping(flow); };
  const fabric::Participants& ports = participants();
  Report report = enrolment_;
  rounds = fabric::run_pairwise(context(), "ping", pings, ports, report);
  conclude(report, false);
  return report;
}

Report Simulation::run_incast(uint64_t seed) {
  dice_ = Dice(seed);
  const fabric::Participants& ports = participants();
  Report report = enrolment_;
  rounds = fabric::run_incast(context(), test(), ports, report);
  conclude(report, false);
  return report;
}

void Simulation::show_counters() {
  const CounterValues hardware{{"tx_pkts", 0}, {"rx_pkts", 0}, {"packet_seq_err", 0}, {"rp_cnp_handled", 0}};
  for (analysis::Topology& topology : topologies) {
    Details& details = counters_[topology.host->target.name];
    for (analysis::Nic& nic : topology.nics) {
      nic.physical_interfaces = {&interfaces_.emplace_back(Interface{.name = "eth-" + nic.name})};
      details.ports.push_back({.port = nic.ref(), .hardware = hardware});
      details.interfaces.push_back({interfaces_.back().name, CounterValues{{"rx_prio3_pause", 0}}});
    }
  }
  fleet.counters = [this](const std::string& target) {
    const std::lock_guard lock(mutex_);
    return counters_.at(target);
  };
}

void Simulation::count(Place place, const std::string& counter, uint64_t delta) {
  Details& details = counters_.at(hosts[place.target].target.name);
  CounterValues& hardware = *details.ports[place.rail].hardware;
  (lookup(hardware, counter) != nullptr ? hardware : *details.interfaces[place.rail].values)[counter] +=
      delta;
}

size_t Simulation::uplink_of(const fabric::Flow& flow, Place from, Place to, int lane) const {
  return Dice((((from.node << 16U) + to.node) << 16U) + flow.first_label + flow.lane.value_or(lane))
      .below(shape_.uplinks);
}

analysis::Reading Simulation::ping(const fabric::Flow& flow) {
  using analysis::Symptom;
  const std::lock_guard lock(mutex_);
  const Place from = place_of(flow.from);
  const Place to = place_of(flow.to);
  analysis::Reading reading{.usec = dice_.between(20, 200)};
  analysis::Delivery delivery{.sent = flow.lane ? 800U : 400U, .labelled = true};
  const auto survives = [&](Place sender, Place receiver, uint64_t bytes, int lane) {
    return !any_of(faults, [&](const Fault& fault) {
      if (!fault.touches(sender, receiver)) return false;
      if (fault.uplink && (from.group == to.group || fault.uplink != uplink_of(flow, from, to, lane)))
        return false;
      if (fault.symptom == Symptom::slow) return dice_.between(0, 1) > fault.share;
      return fault.symptom == Symptom::dead || (fault.symptom == Symptom::black_hole && bytes > 1024);
    });
  };
  for (int number = 0; number < static_cast<int>(delivery.sent); ++number) {
    if (!survives(from, to, flow.bytes, number % 16)) continue;
    ++delivery.arrived;
    delivery.answered += survives(to, from, 8, number % 16) ? 1 : 0;
  }
  for (const Fault& fault : faults) {
    if (fault.symptom == Symptom::late && fault.touches(from, to)) *reading.usec += 5000;
  }
  if (delivery.answered == 0) reading.error = FlowError::dead;
  reading.delivery = delivery;
  if (meddle) meddle(flow, from, to, reading);
  return reading;
}

// While the whole fleet sends, an uplink carries as many queue pairs as a NIC does, on average. They share it
// equally.
void Simulation::hash_lanes(const fabric::Flow& flow, Place from, Place to, analysis::Reading& reading) {
  const int lanes = flow.metric == Metric::bandwidth && !flow.lane ? options.queue_pairs.value_or(16) : 1;
  const bool loaded =
      stage.starts_with("rdma: ") || (contains(stage, "all rails") && !contains(stage, "1 of 1"));
  double sum = 0;
  for (int lane = 0; lane < lanes; ++lane) {
    const size_t uplink = uplink_of(flow, from, to, lane);
    double share = loaded ? 1 / std::max(1.0, 1 + lanes + (std::sqrt(lanes) * dice_.normal())) : 1;
    for (const Fault& fault : faults) {
      if (fault.uplink != uplink || !fault.touches(from, to)) continue;
      if (fault.symptom == analysis::Symptom::dead) reading.error = FlowError::dead;
      share *= fault.share;
    }
    reading.lane_gbps.push_back(share * kSimulatedGbps);
    sum += share;
  }
  *reading.gbps *= std::min(sum, 1.0);
}

analysis::Reading Simulation::measure(const fabric::Flow& flow) {
  using analysis::Symptom;
  const std::lock_guard lock(mutex_);
  const Place from = place_of(flow.from);
  const Place to = place_of(flow.to);
  const double chance = 1 + noise * dice_.normal();
  analysis::Reading reading{.gbps = kSimulatedGbps * chance, .usec = 3 * chance};
  if (shape_.uplinks > 0 && from.group != to.group) hash_lanes(flow, from, to, reading);
  for (const Fault& fault : faults) {
    if (fault.uplink || (fault.comes_and_goes && dice_.below(20) >= (flow.seconds >= 3 ? 19U : 10U)))
      continue;
    // Acknowledgements travel the other way, so what is cut one way is dead both ways.
    const bool cut = fault.symptom == Symptom::dead && (fault.touches(from, to) || fault.touches(to, from));
    if (!cut && !fault.touches(from, to)) continue;
    if (fault.symptom == Symptom::slow) *reading.gbps *= fault.share;
    if (fault.symptom == Symptom::late) *reading.usec *= 10;
    if (fault.symptom == Symptom::corrupt && !reading.error) reading.error = FlowError::corrupt;
    if (cut || (fault.symptom == Symptom::black_hole && flow.bytes > 1024)) reading.error = FlowError::dead;
  }
  if (meddle) meddle(flow, from, to, reading);
  return reading;
}

Strings suspects_of(const Report& report) {
  Strings summaries;
  for (const Suspect& suspect : report.suspects) summaries.push_back(suspect.summary);
  return summaries;
}

}  // namespace railcheck::test
