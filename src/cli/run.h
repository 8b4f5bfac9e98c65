#pragma once

#include "base/containers.h"

namespace railcheck::cli {

// The whole program. Returns its exit code.
int run(const Strings& arguments);

// Serves a controller on stdin and stdout. run.cpp is the only file outside target/ that may include from it.
int run_local_agent();

}  // namespace railcheck::cli
