#include "model/report.h"

#include <array>

#include "base/text.h"
#include "model/json.h"
#include "model/record_strings.h"

namespace railcheck {

template <>
struct Codec<TestName> {
  static void write(JsonWriter& out, const TestName& name) { out.string(name.text()); }
  static bool read(JsonView in, TestName& name, Decoder& decoder) {
    name = TestName::parse(in.string().value_or(""));
    return in.string() || decoder.expected("a string");
  }
};

template <>
struct Codec<Purpose> {
  static void write(JsonWriter& out, Purpose purpose) { out.string(purpose_text(purpose)); }
  static bool read(JsonView in, Purpose& purpose, Decoder& decoder) {
    const std::optional<Purpose> named = enum_named<Purpose>(replace_all(in.string().value_or(""), "-", "_"));
    purpose = named.value_or(purpose);
    return named || decoder.expected("a purpose, such as retest");
  }
};

namespace {

size_t count_status(const Report& report, Status status) {
  return count_where(report.findings, [&](const Finding& finding) { return finding.status == status; });
}

}  // namespace

int severity_rank(Status status) {
  constexpr std::array kOrder{Status::fail, Status::warn, Status::unknown,
                              Status::info, Status::pass, Status::skip};
  return static_cast<int>(std::find(kOrder.begin(), kOrder.end(), status) - kOrder.begin());
}

void conclude(Report& report, bool strict) {
  sort_by(report.findings, [](const Finding& finding) { return severity_rank(finding.status); });
  if (strict && count_status(report, Status::unknown) > 0 && report.unverified.empty()) {
    report.unverified.emplace_back("some checks could not be made (--strict)");
  }
  if (count_status(report, Status::fail) > 0) {
    report.verdict = Status::fail;
  } else if (!report.unverified.empty()) {
    report.verdict = Status::unknown;
  } else {
    report.verdict = count_status(report, Status::warn) > 0 ? Status::warn : Status::pass;
  }
}

ExitCode exit_code(const Report& report, FailOn fail_on) {
  const bool failed = fail_on != FailOn::never && count_status(report, Status::fail) > 0;
  const bool warned = fail_on == FailOn::warn && count_status(report, Status::warn) > 0;
  if (failed || warned) return ExitCode::faults;
  return report.unverified.empty() ? ExitCode::ok : ExitCode::unverified;
}

std::string report_to_json(const Report& report) { return to_json(report, JsonStyle::indented); }

Result<Report> report_from_json(std::string_view text) {
  const JsonDocument document = TRY(JsonDocument::parse(text));
  TRY(check_schema(document.root()));
  if (!document.root()["findings"].is_array()) return fail("not a report; `--format json` writes one");
  Report report = TRY(from_json<Report>(document.root()));
  hide_secrets(report);
  return report;
}

}  // namespace railcheck
