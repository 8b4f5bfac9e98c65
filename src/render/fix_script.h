#pragma once

#include <string>
#include <vector>

#include "model/host.h"
#include "model/report.h"

namespace railcheck::render {

// A POSIX shell script that mends the report's failures and warnings, and lists in comments those that need a
// person. It holds a part for each machine and pod, and runs only the part of the one that it is on.
std::string fix_script(const Report& report, const std::vector<Host>& hosts);

}  // namespace railcheck::render
