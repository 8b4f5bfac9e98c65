#pragma once

// A report as HTML, JUnit or Prometheus metrics. text.h has the format for a terminal.

#include <string>
#include "model/report.h"

namespace railcheck::render {

// One file that needs nothing else. Only the filter and the copy buttons need its script.
std::string render_html(const Report& report);

// A suite for each target and a case for each finding. A warning is a failure only under --fail-on warn, and
// whatever left the run unverified is an error, so that a CI job agrees with the exit code.
std::string render_junit(const Report& report, FailOn fail_on);

// The text format, for node_exporter's textfile collector. Every series carries the command, so the files of
// `check` and `test` can lie side by side.
std::string render_prometheus(const Report& report);

}  // namespace railcheck::render
