#include "render/figure.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/units.h"

namespace railcheck::render {

std::string Figure::text(double number) const {
  return unit == "Gb/s" ? format_gbps(number) : fmt::format("{} {}", format_number(number), unit);
}

Figure main_figure(const Measurement& measurement) {
  if (measurement.busbw_gbs) return {"GB/s", false, measurement.busbw_gbs, measurement.expected_busbw_gbs};
  if (!measurement.gbps && (measurement.usec || measurement.test.metric == Metric::latency)) {
    return {"µs", true, measurement.usec, measurement.expected_usec};
  }
  return {"Gb/s", false, measurement.gbps, measurement.expected_gbps};
}

std::string flow_key(const Measurement& measurement) {
  const Endpoint& from = measurement.from;
  return join({from.target, from.device, measurement.to.target, measurement.to.device}, "\n");
}

}  // namespace railcheck::render
