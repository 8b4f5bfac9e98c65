#pragma once

#include <string>
#include <string_view>

#include "model/report.h"

namespace railcheck::render {

// Each is empty when the report has nothing of its kind.
std::string heat_maps_section(const Report& report);
std::string sweeps_section(const Report& report);
std::string timeline_section(const Report& report);
std::string hosts_section(const Report& report);

// For a share of the expected figure, the number in the classes h0 (it passes) to h5 (nothing).
size_t shade_of(double share);

// From page.css and page.js, by the build.
std::string_view page_style();
std::string_view page_script();

}  // namespace railcheck::render
