#pragma once

#include <string>

#include "model/report.h"

namespace railcheck::render {

struct TextOptions {
  bool colour = false;
  bool verbose = false;   // every finding, in full
  bool commands = false;  // the standard command behind each
};

// For a person at a terminal: worst first, each cause once, and passes as a count.
std::string render_text(const Report& report, const TextOptions& options);

}  // namespace railcheck::render
