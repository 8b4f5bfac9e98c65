#include "render/figure.h"

#include <fmt/core.h>

#include <cmath>

#include "base/text.h"
#include "base/units.h"

namespace railcheck::render {

std::string Figure::text(double number) const {
  return unit == "Gb/s" ? format_gbps(number) : fmt::format("{} {}", format_number(number), unit);
}

Figure main_figure(const Measurement& measurement) {
  const bool small_collective = measurement.busbw_gbs && measurement.usec && measurement.bytes < kMiB;
  return small_collective ? Figure{"µs", true, measurement.usec} : sweep_figure(measurement);
}

Figure sweep_figure(const Measurement& measurement) {
  if (measurement.busbw_gbs) return {"GB/s", false, measurement.busbw_gbs, measurement.expected_busbw_gbs};
  if (!measurement.gbps && (measurement.usec || measurement.test.metric == Metric::latency)) {
    return {"µs", true, measurement.usec, measurement.expected_usec};
  }
  return {"Gb/s", false, measurement.gbps, measurement.expected_gbps};
}

bool is_worse(const Measurement& a, const Measurement& b) {
  const auto badness = [](const Measurement& one) {
    const Figure figure = main_figure(one);
    const bool blamed = one.status == Status::fail || one.status == Status::warn;
    // An error that is held against nobody, as when a target is lost, says nothing of the ports.
    if (!figure.value) return std::pair(blamed, blamed ? HUGE_VAL : -HUGE_VAL);
    return std::pair(blamed, figure.lower_is_better ? *figure.value : -*figure.value);
  };
  return badness(a) > badness(b);
}

std::vector<const PortSoak*> worst_soaked(const Report& report, size_t most) {
  std::vector<const PortSoak*> ports;
  ports.reserve(report.soak.size());
  for (const PortSoak& port : report.soak) ports.push_back(&port);
  std::stable_sort(ports.begin(), ports.end(), [](const PortSoak* a, const PortSoak* b) {
    return std::tie(a->stalls, a->lost_packets, b->worst_gbps) >
           std::tie(b->stalls, b->lost_packets, a->worst_gbps);
  });
  ports.resize(std::min(ports.size(), most));
  return ports;
}

std::string loss_text(const PortSoak& port) {
  return port.packets == 0 ? "not counted"
                           : fmt::format("{} of {}", port.lost_packets, count_of(port.packets, "packet"));
}

std::string flow_key(const Measurement& measurement) {
  const Endpoint& from = measurement.from;
  return join({from.target, from.device, measurement.to.target, measurement.to.device}, "\n");
}

}  // namespace railcheck::render
