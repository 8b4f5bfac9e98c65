#pragma once

// The names that the libraries read. No list of them can be complete, so an unknown name means something only
// when it is close to a known one.

#include <optional>
#include <string>
#include <string_view>

namespace railcheck::analysis {

// NCCL_VERSION, NCCL_OFI_*, UCX_HOME ...: images, builds and plug-ins use the libraries' prefixes too.
bool belongs_to_other_software(std::string_view name);
bool is_known_variable(std::string_view name);
// The known name of which this unknown one is probably a misspelling.
std::optional<std::string> intended_variable(std::string_view name);

}  // namespace railcheck::analysis
