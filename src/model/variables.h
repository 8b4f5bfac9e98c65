#pragma once

#include <string>
#include <string_view>

#include "base/containers.h"

namespace railcheck {

// Whether a variable may leave a target: it concerns the fabric, and nothing in its name suggests a secret.
bool is_fabric_variable(std::string_view name);
// Those that may leave, with their values filtered.
NameMap<std::string> fabric_variables(const NameMap<std::string>& environment);
// An env file replaces all fabric variables. PATH, HOME and the like stay unless it sets them, and it may
// extend a search path, as in PATH=/opt/bin:$PATH.
NameMap<std::string> with_env_file(const NameMap<std::string>& environment, NameMap<std::string> file);

}  // namespace railcheck
