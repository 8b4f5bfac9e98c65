#pragma once

#include <string>

#include "model/report.h"

namespace railcheck::render {

// One file that needs nothing else. Only the filter and the copy buttons need its script.
std::string render_html(const Report& report);

}  // namespace railcheck::render
