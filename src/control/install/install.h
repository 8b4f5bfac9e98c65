#pragma once

#include <string>
#include "control/inspect/inspect.h"
#include "protocol/install.h"

namespace railcheck::control {

struct InstallOptions {
  bool wanted = false;
  std::string source_dir;
  bool plan_only = false;
};

// Installs what the targets lack for `purpose`, and then inspects them again. The plan and the outcome go to
// stderr. Returns false if a tool is still missing. That is no error here, because whatever needs the tool
// reports it.
Result<bool> install_tools(Targets& targets, const InstallOptions& options,
                           const protocol::InstallPurpose& purpose);

}  // namespace railcheck::control
