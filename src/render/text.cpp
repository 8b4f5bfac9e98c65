#include "render/text.h"
#include "render/figure.h"

#include <set>

#include "base/name_ranges.h"
#include "base/quote.h"
#include "base/text.h"
#include "render/matrix.h"
#include "render/summary.h"
#include "render/table.h"

namespace railcheck::render {
namespace {

constexpr size_t kWidth = 110;
constexpr size_t kIndent = 6;
// Past these, the rest are counted; --verbose lists them.
constexpr size_t kMostCausesOfACheck = 4;
constexpr size_t kMostLines = 5;
constexpr size_t kMostUnseen = 8;

struct Label {
  std::string_view word;
  std::string_view colour;
};

Label label_of(Status status) {
  if (status == Status::fail) return {"FAIL", "1;31"};
  if (status == Status::warn) return {"WARN", "1;33"};
  if (status == Status::unknown) return {"????", "1;35"};
  if (status == Status::info) return {"NOTE", "36"};
  return status == Status::pass ? Label{"PASS", "32"} : Label{"SKIP", "2"};
}

std::string sentence(std::string text) {
  if (!text.empty() && !text.ends_with('.')) text += '.';
  return text;
}

std::string command_heading(const Measurement& measurement) {
  const Figure figure = main_figure(measurement);
  const auto name = [](const Endpoint& end) { return std::string(trim(end.target + " " + end.device)); };
  std::string text = measurement.test.text();
  if (!measurement.to.target.empty())
    text += fmt::format(" from {} to {}", name(measurement.from), name(measurement.to));
  if (!figure.value) return text + ": failed";
  text += ": " + figure.text(*figure.value);
  return is_fault(measurement.status) && figure.expected ? text + ", not " + figure.text(*figure.expected)
                                                         : text;
}

// What the standard tools were run with: for each bad figure, and for one good figure of each test.
std::string tool_commands(const Report& report, bool all) {
  auto shown = pointers_where(report.measurements, [](const Measurement& each) {
    return each.command && each.purpose != Purpose::sweep;
  });
  sort_by(shown, [](const Measurement* each) { return !is_fault(each->status); });
  std::string text;
  std::set<std::string_view> commands;
  std::set<std::string> good_tests;
  for (const Measurement* measurement : shown) {
    const bool wanted =
        all || is_fault(measurement->status) || good_tests.insert(measurement->test.text()).second;
    if (!wanted || !commands.insert(*measurement->command).second) continue;
    text += "# " + printable(replace_all(command_heading(*measurement), "µs", "us")) + "\n";
    for (const std::string_view line : split_lines(*measurement->command)) {
      // A client fails if its server does not listen yet.
      text += "$ " + printable(line) + (line.ends_with(" &") ? " sleep 3\n" : "\n");
    }
  }
  return text;
}

std::string timeline_text(const Report& report, bool with_places) {
  std::vector<Strings> rows = timeline_rows(report);
  if (rows.empty()) return "";
  for (Strings& row : rows) row.resize(with_places ? row.size() : row.size() - 1);
  return "Timeline\n" + render_table(rows, 2);
}

class TextWriter {
 public:
  TextWriter(const Report& report, const TextOptions& options)
      : report_(report), options_(options), causes_(causes(report)) {}

  std::string write() {
    text_ = render_paragraph(headline(report_), 0);
    for (const std::string& note : report_.notes) text_ += render_paragraph(note, 0);
    write_block(render_table(role_rows(report_)));
    write_block(render_measurements(report_, options_.verbose));
    write_block(render_soak(report_, options_.verbose));
    if (options_.commands) write_block(tool_commands(report_, options_.verbose));
    if (report_.command == "counters")
      write_block(render_counter_changes(report_.counters, options_.verbose));
    write_causes();
    write_block(timeline_text(report_, options_.verbose));
    write_block(render_suspects(report_, options_.verbose));
    write_unseen();
    write_lines(other_unverified(report_), "Not verified: ", 0);
    return text_ + tally(causes_) + "\n";
  }

 private:
  // `check` has dozens of passes and notes. Elsewhere they are the answer to what was asked.
  bool shown_in_full(const Finding& finding) const {
    if (options_.verbose || report_.command != "check" || finding.check == kTargetReach.id) return true;
    if (options_.commands && !finding.reproduce.empty()) return true;
    return is_fault(finding.status);
  }

  void begin_block() {
    if (!text_.empty() && !text_.ends_with("\n\n")) text_ += '\n';
  }

  void write_block(const std::string& block) {
    begin_block();
    text_ += block;
    begin_block();
  }

  void write_causes() {
    const auto in_full =
        pointers_where(causes_, [&](const FindingGroup& cause) { return shown_in_full(cause.first()); });
    const auto check_of = [](const FindingGroup* cause) {
      return std::pair(severity_rank(cause->first().status), cause->first().check);
    };
    begin_block();
    for (const auto& [check, like] : group_by(in_full, check_of)) {
      const bool cut = !options_.verbose && like.size() > kMostCausesOfACheck + 1;
      const size_t shown = cut ? kMostCausesOfACheck : like.size();
      for (size_t i = 0; i < shown; ++i) write_cause(**like[i]);
      if (!cut) continue;
      FindingGroup rest;
      for (size_t i = shown; i < like.size(); ++i) append(rest.findings, (*like[i])->findings);
      write_title(rest.first(), describe_targets(rest.targets(), report_),
                  fmt::format("{} more like these; --verbose lists them", like.size() - shown));
      begin_block();
    }
  }

  void write_title(const Finding& finding, const std::string& where, const std::string& summary) {
    const Label label = label_of(finding.status);
    text_ += options_.colour ? fmt::format("\x1b[{}m{}\x1b[0m", label.colour, label.word)
                             : std::string(label.word);
    const std::string id = printable(finding.check);
    // A lone target is named by the heading. A log may speak of other hosts.
    const bool named =
        report_.targets.size() == 1 && where == describe_targets({report_.targets[0].name}, report_);
    const std::string place = named || where.empty() ? "" : printable(where) + "  ";
    const std::string title = place + printable(summary);
    const size_t used = kIndent + display_width(title) + id.size();
    if (used + 2 <= kWidth) {
      text_ += fmt::format("  {}{:{}}{}\n", title, "", kWidth - used, id);
      return;
    }
    // Too long for one line: the summary moves under the place and the id.
    const size_t gap = kWidth - std::min(kWidth - 1, kIndent + display_width(place) + id.size());
    text_ += place.empty() ? fmt::format("  {}\n", id) : fmt::format("  {}{:{}}{}\n", place, "", gap, id);
    text_ += render_paragraph(summary, kIndent);
  }

  void write_cause(const FindingGroup& cause) {
    const Finding& finding = cause.first();
    write_title(finding, describe_targets(cause.targets(), report_), cause.summary());
    const size_t title_end = text_.size();
    write_lines(cause.subjects_by_target(), "", kIndent);
    text_ += render_paragraph(sentence(cause.consequence()), kIndent);
    if (options_.verbose) text_ += render_paragraph(cause.comparison(), kIndent);
    write_lines(cause.hardware(), "", kIndent);
    if (!finding.fix.empty())
      text_ += render_paragraph(cause.fix_heading() + " " + sentence(finding.fix), kIndent);
    if (options_.commands) write_commands(cause);
    if (text_.size() > title_end || is_fault(finding.status)) begin_block();
  }

  // Commands are never folded, so that they can be pasted.
  void write_commands(const FindingGroup& cause) {
    size_t written = 0;
    for (const Finding* finding : cause.findings) {
      const bool agrees = finding->verified.value_or("agrees").starts_with("agrees");
      if (finding->reproduce.empty() || (written++ > 0 && agrees && !options_.verbose)) continue;
      text_ += fmt::format("{:{}}$ {}\n", "", kIndent, printable(finding->reproduce));
      if (finding->verified) text_ += render_paragraph(*finding->verified, kIndent + 2);
    }
  }

  void write_lines(const Strings& lines, std::string_view heading, size_t indent) {
    const size_t shown = options_.verbose ? lines.size() : std::min(lines.size(), kMostLines);
    for (size_t i = 0; i < shown; ++i)
      text_ += render_paragraph(fmt::format("{}{}", heading, lines[i]), indent);
    if (shown < lines.size())
      text_ += render_paragraph(fmt::format("... and {} more", lines.size() - shown), indent);
  }

  // A finding that is unknown reads "what: why". Those that are hidden for one reason share a line.
  void write_unseen() {
    const auto unseen = pointers_where(causes_, [&](const FindingGroup& cause) {
      return cause.first().status == Status::unknown && !shown_in_full(cause.first());
    });
    if (unseen.empty()) return;
    FindingGroup all;
    for (const FindingGroup* cause : unseen) append(all.findings, cause->findings);
    text_ += render_paragraph(
        fmt::format("Not visible{}:",
                    report_.targets.size() > 1 ? " from " + describe_targets(all.targets(), report_) : ""),
        0);
    Strings lines;
    for (const auto& [reason, alike] : group_by(unseen, why_unseen)) {
      Strings subjects;
      for (const FindingGroup* const* cause : alike) {
        const std::string summary = (*cause)->summary();
        add_unique(subjects, summary.substr(0, summary.find(": ")));
      }
      const auto& [why, how] = reason;
      lines.push_back(sentence(join(subjects, "; ") + why) +
                      (how.empty() ? "" : " To see it: " + sentence(how)));
    }
    for (size_t i = 0; i < std::min(lines.size(), kMostUnseen); ++i) {
      // What is folded is indented further, so that each reason stands out.
      text_ += "  " + render_paragraph(lines[i], 4).substr(4);
    }
    if (lines.size() > kMostUnseen)
      text_ += fmt::format("  ... and {} more; --verbose lists them.\n", lines.size() - kMostUnseen);
    text_ += render_paragraph(how_to_see_nodes(all), 2);
  }

  static std::pair<std::string, std::string> why_unseen(const FindingGroup* cause) {
    const std::string summary = cause->summary();
    return {summary.substr(std::min(summary.find(": "), summary.size())), cause->first().fix};
  }

  std::string how_to_see_nodes(FindingGroup unseen) const {
    // What the cluster would not tell, no node can.
    std::erase_if(unseen.findings, [](const Finding* finding) { return finding->check.starts_with("pod."); });
    Strings nodes = nodes_of_pods(unseen.targets(), report_);
    for (const TargetOutline& target : report_.targets) {
      if (target.kind == TargetKind::pod) continue;
      std::erase_if(nodes,
                    [&](const std::string& node) { return node == target.node || node == target.name; });
    }
    const std::string hosts = join(fold_names(nodes), ",");
    if (hosts.empty()) return "";
    return fmt::format("To see what the nodes know, add --host {}, or run the node DaemonSet.",
                       hosts.size() > kWidth / 2 ? "NODES" : shell_quote(hosts));
  }

  const Report& report_;
  const TextOptions& options_;
  std::vector<FindingGroup> causes_;
  std::string text_;
};

}  // namespace

std::string render_text(const Report& report, const TextOptions& options) {
  return TextWriter(report, options).write();
}

}  // namespace railcheck::render
