#pragma once

// The parts of the text report that come from traffic and counters. Each is empty if there is nothing to
// show.

#include <string>
#include <vector>

#include "model/report.h"

namespace railcheck::render {

// A line for each kind of measurement, and the matrix of those that matter.
std::string render_measurements(const Report& report, bool verbose);

std::string render_soak(const Report& report, bool verbose);
std::string render_suspects(const Report& report, bool verbose);

// Without `verbose`, only the counters whose meaning is known.
std::string render_counter_changes(const std::vector<CounterChange>& changes, bool verbose);

}  // namespace railcheck::render
