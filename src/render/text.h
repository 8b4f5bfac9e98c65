#pragma once

#include <string>

#include "model/difference.h"
#include "model/report.h"

namespace railcheck::render {

struct TextOptions {
  bool colour = false;
  bool verbose = false;   // every finding, in full
  bool commands = false;  // the standard command behind each
};

// For a person at a terminal: worst first, each cause once, and passes as a count.
std::string render_text(const Report& report, const TextOptions& options);

// Each change once, however many targets and devices share it.
std::string render_difference(const Difference& difference);

}  // namespace railcheck::render
