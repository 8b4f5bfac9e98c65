#include <variant>

#include "analysis/diff/difference.h"
#include "base/file.h"
#include "cli/command.h"
#include "cli/output.h"
#include "model/json.h"
#include "model/snapshot.h"
#include "render/difference_text.h"

namespace railcheck::cli {
namespace {

using Saved = std::variant<Snapshot, Report>;

Result<Saved> read_saved(const std::string& path) {
  const std::string text = TRY(read_input(path, kMaxDocumentBytes));
  // Only a report has a verdict, and inside a string its quotes would be escaped.
  if (text.find("\"verdict\"") != std::string::npos) return TRY(with_context(path, report_from_json(text)));
  return TRY(with_context(path, snapshot_from_json(text)));
}

class DiffCommand final : public Command {
 public:
  void declare(Flags& flags) override {
    flags.text("A", "FILE", before_, "The earlier, or the good, snapshot or report");
    flags.text("B", "FILE", after_, "The later, or the bad, one");
    flags.parsed("--fail-on", "LEVEL", options_.fail_on, one_of<FailOn>,
                 "Exit 1 on a new failure (fail), on any change but an improvement (warn), or never");
    options_.declare_output(flags);
  }

  Result<ExitCode> run() override {
    if (after_.empty()) return fail("diff needs two snapshots or two reports");
    const Difference difference = TRY(compare());
    TRY(deliver([&] { return render::render_difference(difference); },
                [&] { return to_json(difference, JsonStyle::indented); }, options_, nullptr));
    const bool counts = find_where(difference.changes, [&](const Change& change) {
                          return options_.fail_on == FailOn::warn ? change.status != Status::info
                                                                  : change.status == Status::fail;
                        }) != nullptr;
    return counts && options_.fail_on != FailOn::never ? ExitCode::faults : ExitCode::ok;
  }

 private:
  Result<Difference> compare() const {
    const Saved a = TRY(read_saved(before_));
    const Saved b = TRY(read_saved(after_));
    if (a.index() != b.index())
      return fail("{} and {}: one is a snapshot and the other a report", before_, after_);
    if (const auto* report = std::get_if<Report>(&a))
      return analysis::compare_reports(*report, std::get<Report>(b));
    return analysis::compare_snapshots(std::get<Snapshot>(a).targets, std::get<Snapshot>(b).targets);
  }

  std::string before_;
  std::string after_;
  Options options_;
};

}  // namespace

std::unique_ptr<Command> make_diff_command() { return std::make_unique<DiffCommand>(); }

}  // namespace railcheck::cli
