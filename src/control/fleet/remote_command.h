#pragma once

#include <string>

#include "base/result.h"
#include "control/fleet/selection.h"
#include "model/target.h"

namespace railcheck::fleet {

// What runs `command` on a target with its stdin connected, and never prompts.
Result<Strings> stream_command(const Selection& selection, const Target& target, const Strings& command);

// What a person would type here to run a shell line on a target.
std::string typed_command(const Selection& selection, const Target& target, std::string_view line);

}  // namespace railcheck::fleet
