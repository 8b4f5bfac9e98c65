#include "base/text.h"
#include "cli/command.h"
#include "cli/output.h"
#include "render/inventory/inventory.h"

namespace railcheck::cli {
namespace {

class ShowCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.text("SECTION", "SECTION", section_,
               "One of " + join(render::section_names(), ", ") + "; all if left out");
    options_.declare_output(flags);
    options_.declare_targets(flags);
  }

  Result<ExitCode> run() override {
    const render::Sections sections = TRY(render::sections_named(section_));
    const std::unique_ptr<Session> session = TRY(Session::open(options_));
    const auto rendered = [&](auto render) {
      return [&, render] {
        return render(sections, session->topologies(), session->policy(), session->notes());
      };
    };
    return deliver(rendered(render::as_text), rendered(render::as_json), options_, session.get());
  }

 private:
  std::string section_;
  Options options_;
};

}  // namespace

std::unique_ptr<Command> make_show_command() { return std::make_unique<ShowCommand>(); }

}  // namespace railcheck::cli
