#include <memory>

#include "base/text.h"
#include "protocol/install.h"
#include "target/agent/handlers.h"
#include "target/external/installer.h"
#include "target/external/prefix.h"

namespace railcheck::agent {
namespace {

class InstallState {
 public:
  Result<std::vector<protocol::InstallStep>> plan(const Strings& names) {
    std::vector<protocol::InstallStep> steps;
    for (const std::string& name : names) {
      const external::Installable& tool = *TRY(installer_.tool_named(name));
      if (tool.present()) continue;
      const Result<std::string> how = installer_.plan(tool);
      steps.push_back({.tool = name,
                       .how = how.value_or(""),
                       .archive = std::string(tool.source ? tool.source->archive.name : ""),
                       .obstacle = how ? "" : how.error().message});
    }
    return steps;
  }

  Result<protocol::Done> receive(std::string_view hex) {
    for (; !hex.empty(); hex.remove_prefix(2)) {
      const auto byte = parse_uint(hex.substr(0, 2), 16);
      if (!byte || hex.size() < 2) return fail("the archive was damaged on its way");
      archive_ += static_cast<char>(*byte);
    }
    return {};
  }

  Result<std::string> install(const protocol::InstallTool& request) {
    std::optional<std::string> archive = std::exchange(archive_, {});
    if (request.may_download) archive.reset();
    const external::Installable& tool = *TRY(installer_.tool_named(request.tool));
    if (tool.present()) return "came with another";
    return installer_.install(tool, archive);
  }

 private:
  external::Installer installer_{external::install_catalog(external::machine_architecture())};
  std::string archive_;
};

}  // namespace

void add_install_handlers(Handlers& handlers) {
  const auto state = std::make_shared<InstallState>();
  handlers.on<protocol::PlanInstall>([state](const auto& request) { return state->plan(request.tools); });
  handlers.on<protocol::SendArchive>([state](const auto& request) { return state->receive(request.hex); });
  handlers.on<protocol::InstallTool>([state](const auto& request) { return state->install(request); });
}

}  // namespace railcheck::agent
