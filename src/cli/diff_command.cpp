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
    flags.parsed("--fail-on", "LEVEL", fail_on_, one_of<FailOn>,
                 "Exit 1 not on every change for the worse, but only on a new failure (fail), on any change "
                 "but an improvement (warn), or never");
    options_.declare_output(flags);
  }

  Result<ExitCode> run() override {
    if (after_.empty()) return fail("diff needs two snapshots or two reports");
    const Difference difference = TRY(compare());
    TRY(deliver([&] { return render::render_difference(difference); },
                [&] { return to_json(difference, JsonStyle::indented); }, options_, nullptr));
    if (fail_on_ == FailOn::never) return ExitCode::ok;
    const auto counts = [&](const Change& change) {
      if (!fail_on_) return change.worse;
      return fail_on_ == FailOn::warn ? change.status != Status::info : change.status == Status::fail;
    };
    if (find_where(difference.changes, counts) != nullptr) return ExitCode::faults;
    const auto unseen_now = [](const Change& change) { return change.status == Status::unknown; };
    return !fail_on_ && find_where(difference.changes, unseen_now) != nullptr ? ExitCode::unverified
                                                                              : ExitCode::ok;
  }

 private:
  Result<Difference> compare() const {
    const Saved a = TRY(read_saved(before_));
    const Saved b = TRY(read_saved(after_));
    if (a.index() != b.index())
      return fail("{} and {}: one is a snapshot and the other a report", before_, after_);
    if (const auto* report = std::get_if<Report>(&a))
      return analysis::compare_reports(*report, std::get<Report>(b));
    const std::vector<Host>& earlier = std::get<Snapshot>(a).targets;
    const std::vector<Host>& later = std::get<Snapshot>(b).targets;
    Difference difference{.changes = analysis::regressions(earlier, later)};
    append(difference.changes, analysis::compare_snapshots(earlier, later).changes);
    return difference;
  }

  std::string before_;
  std::string after_;
  std::optional<FailOn> fail_on_;
  Options options_;
};

}  // namespace

std::unique_ptr<Command> make_diff_command() { return std::make_unique<DiffCommand>(); }

}  // namespace railcheck::cli
