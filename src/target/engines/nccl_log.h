#pragma once

// Reads the debug log of this process's own NCCL.

#include <string>
#include <string_view>

#include "model/traffic.h"

namespace railcheck::engines {

NcclTransport logged_transport(std::string_view log);
// The first warning, which is usually the cause of the others; empty if there is none.
std::string first_warning(std::string_view log);

}  // namespace railcheck::engines
