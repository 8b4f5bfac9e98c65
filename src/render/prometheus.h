#pragma once

#include <string>

#include "model/report.h"

namespace railcheck::render {

// The text format, for node_exporter's textfile collector. Every series carries the command, so the files of
// `check` and `test` can lie side by side.
std::string render_prometheus(const Report& report);

}  // namespace railcheck::render
