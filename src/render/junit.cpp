#include "render/formats.h"

#include "base/quote.h"

namespace railcheck::render {
namespace {

struct Suite {
  std::string cases;
  size_t tests = 0;
  size_t failures = 0;
  size_t errors = 0;
  size_t skipped = 0;

  void add(std::string_view group, std::string_view name, const std::string& body) {
    ++tests;
    cases += fmt::format(R"(    <testcase classname="{}" name="{}">{}</testcase>)", escape_markup(group),
                         escape_markup(name), body) +
             "\n";
  }

  std::string counts() const {
    return fmt::format(R"(tests="{}" failures="{}" errors="{}" skipped="{}")", tests, failures, errors,
                       skipped);
  }
};

std::string case_details(const Finding& finding) {
  std::string text = fmt::format("{}: {}\n", name_of(finding.status), finding.summary);
  const auto add = [&](std::string_view heading, const std::string& value) {
    if (!value.empty()) text += fmt::format("{}: {}\n", heading, value);
  };
  add("Consequence", finding.consequence);
  add("Observed", finding.observed);
  add("Expected", finding.expected);
  add("Basis", finding.basis);
  add("Fix", finding.fix);
  add("Reproduce", finding.reproduce);
  return escape_markup(text);
}

void add_finding(Suite& suite, const std::string& suite_name, const Finding& finding, FailOn fail_on) {
  const std::string message = escape_markup(finding.summary);
  std::string body;
  if (finding.status == Status::fail || (finding.status == Status::warn && fail_on == FailOn::warn)) {
    ++suite.failures;
    body = fmt::format(R"(<failure type="{}" message="{}">{}</failure>)", name_of(finding.status), message,
                       case_details(finding));
  } else if (finding.status == Status::unknown || finding.status == Status::skip) {
    ++suite.skipped;
    body = fmt::format(R"(<skipped message="{}"/>)", message);
  } else if (finding.status != Status::pass) {
    body = fmt::format("<system-out>{}</system-out>", case_details(finding));
  }
  suite.add(suite_name, finding.subject.empty() ? finding.check : finding.check + " " + finding.subject,
            body);
}

}  // namespace

std::string render_junit(const Report& report, FailOn fail_on) {
  const std::string whole_run = "railcheck " + report.command;
  NameMap<Suite> suites;
  for (const Finding& finding : report.findings) {
    const std::string& name = finding.target.empty() ? whole_run : finding.target;
    add_finding(suites[name], name, finding, fail_on);
  }
  for (const std::string& reason : report.unverified) {
    Suite& suite = suites[whole_run];
    suite.add(whole_run, fmt::format("verified {}", ++suite.errors),
              fmt::format(R"(<error type="unverified" message="{}"/>)", escape_markup(reason)));
  }

  Suite total;
  for (const auto& [name, suite] : suites) {
    total.cases += fmt::format("  <testsuite name=\"{}\" {}>\n{}  </testsuite>\n", escape_markup(name),
                               suite.counts(), suite.cases);
    total.tests += suite.tests;
    total.failures += suite.failures;
    total.errors += suite.errors;
    total.skipped += suite.skipped;
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"{}\" {}>\n{}</testsuites>\n",
      escape_markup(whole_run), total.counts(), total.cases);
}

}  // namespace railcheck::render
