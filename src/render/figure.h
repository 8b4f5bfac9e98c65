#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/report.h"

namespace railcheck::render {

// A measurement's main figure, whatever its unit.
struct Figure {
  std::string_view unit;
  bool lower_is_better = false;
  std::optional<double> value;  // empty if it failed
  std::optional<double> expected;

  std::string text(double number) const;
};

// A small collective's is its time.
Figure main_figure(const Measurement& measurement);
// The same, but in one unit at every size.
Figure sweep_figure(const Measurement& measurement);

// A later good figure must not hide a bad one.
bool is_worse(const Measurement& a, const Measurement& b);

// Those with stalls first, then those with loss, then the slowest.
std::vector<const PortSoak*> worst_soaked(const Report& report, size_t most);
std::string loss_text(const PortSoak& port);

// The same for all measurements between two devices in one direction.
std::string flow_key(const Measurement& measurement);

}  // namespace railcheck::render
