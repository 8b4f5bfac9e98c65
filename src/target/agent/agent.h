#pragma once

#include <string>

namespace railcheck::agent {

struct AgentOptions {
  std::string start_in;  // the bootstrap runs from the cache folder; this is where the login began
  std::string remove;    // --no-cache: the binary, in the current folder
};

// Serves a controller on stdin and stdout until stdin ends or the lease runs out, then ends every worker.
// It only routes frames and keeps deadlines; all work, which may hang, happens in workers.
int run_agent(const AgentOptions& options);

}  // namespace railcheck::agent
