#pragma once

#include <memory>
#include <string>

#include "cli/session.h"
#include "target/external/catalog.h"

namespace railcheck::cli {

struct InstallOptions {
  bool wanted = false;
  std::string source_dir;
  bool plan_only = false;

  void declare(Flags& flags);
};

struct InstalledSession {
  std::unique_ptr<Session> session;
  bool complete = true;  // no tool that was to be installed is still missing
};

// Session::open, and under --install-deps then installs what the targets lack for `purpose`. Plan and outcome
// go to stderr. A tool that could not be installed is no error here: whatever needs it reports that.
Result<InstalledSession> open_and_install(const Options& options, const InstallOptions& install,
                                          const external::InstallPurpose& purpose);

}  // namespace railcheck::cli
