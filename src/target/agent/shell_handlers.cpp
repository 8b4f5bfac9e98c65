#include "base/process.h"
#include "protocol/shell.h"
#include "target/agent/handlers.h"

namespace railcheck::agent {

void add_shell_handlers(Handlers& handlers) {
  handlers.on<protocol::RunShell>([](const protocol::RunShell& request) -> Result<protocol::ShellOutput> {
    // A login without root seldom has ip, ethtool and lspci on its PATH.
    const Strings argv{"/bin/sh", "-c", "PATH=$PATH:/usr/sbin:/sbin; " + request.line};
    ProcessOutput result = TRY(run_process({.argv = argv}, Deadline::after(request.seconds), kMiB));
    return protocol::ShellOutput{result.exit_code, std::move(result.output), std::move(result.errors)};
  });
}

}  // namespace railcheck::agent
