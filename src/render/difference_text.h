#pragma once

#include <string>

#include "model/difference.h"

namespace railcheck::render {

// Each change once, however many targets and devices share it.
std::string render_difference(const Difference& difference);

}  // namespace railcheck::render
