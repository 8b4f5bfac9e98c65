#pragma once

#include <string>

#include "model/report.h"

namespace railcheck::render {

// A suite for each target and a case for each finding. A warning is a failure only under --fail-on warn, and
// whatever left the run unverified is an error, so that a CI job agrees with the exit code.
std::string render_junit(const Report& report, FailOn fail_on);

}  // namespace railcheck::render
