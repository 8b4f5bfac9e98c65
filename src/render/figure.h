#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "model/measurement.h"

namespace railcheck::render {

// A measurement's main figure, whatever its unit.
struct Figure {
  std::string_view unit;
  bool lower_is_better = false;
  std::optional<double> value;  // empty if it failed
  std::optional<double> expected;

  std::string text(double number) const;
};

Figure main_figure(const Measurement& measurement);

// The same for all measurements between two devices in one direction.
std::string flow_key(const Measurement& measurement);

}  // namespace railcheck::render
