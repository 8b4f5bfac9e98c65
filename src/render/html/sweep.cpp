#include <cmath>

#include "base/quote.h"
#include "base/statistics.h"
#include "base/text.h"
#include "render/figure.h"
#include "render/html/sections.h"

namespace railcheck::render {
namespace {

constexpr double kPlotLeft = 70;
constexpr double kPlotRight = 490;
constexpr double kPlotTop = 12;
constexpr double kPlotBottom = 190;

// A test's figures by message size.
struct Sweep {
  Figure figure;
  std::map<uint64_t, std::vector<double>> by_size;
  NameMap<size_t> sizes_of_flow;

  // An engine may pick its own size for each flow; that is no sweep.
  bool is_sweep() const {
    return by_size.size() > 1 && any_of(sizes_of_flow, [](const auto& flow) { return flow.second > 1; });
  }
};

class SweepChart {
 public:
  explicit SweepChart(const Sweep& sweep) : sweep_(sweep), top_value_(sweep.figure.expected.value_or(0)) {
    for (const auto& [bytes, values] : sweep.by_size) {
      top_value_ = std::max(top_value_, *std::max_element(values.begin(), values.end()));
    }
  }

  std::string svg() const {
    const bool lower_is_better = sweep_.figure.lower_is_better;
    const auto worst = [&](const std::vector<double>& values) {
      const auto [least, most] = std::minmax_element(values.begin(), values.end());
      return lower_is_better ? *most : *least;
    };
    std::string svg =
        R"(<svg role="img" aria-label="The figure by message size" width="520" viewBox="0 0 520 215">)" +
        axes();
    if (sweep_.figure.expected) svg += level("expected", *sweep_.figure.expected);
    return svg + curve("worst", worst) + curve("median", median) + "</svg>";
  }

 private:
  double x_of(uint64_t bytes) const {
    const auto position = [](uint64_t size) { return std::log2(static_cast<double>(size)); };
    const double first = position(sweep_.by_size.begin()->first);
    const double span = position(sweep_.by_size.rbegin()->first) - first;
    return kPlotLeft + (span > 0 ? (kPlotRight - kPlotLeft) * (position(bytes) - first) / span : 0);
  }

  double y_of(double value) const { return kPlotBottom - ((kPlotBottom - kPlotTop) * value / top_value_); }

  std::string level(std::string_view style, double value) const {
    return fmt::format(R"(<path class="{}" d="M{} {:.1f}H{}"/>)", style, kPlotLeft, y_of(value), kPlotRight);
  }

  std::string axes() const {
    constexpr double kLabelWidth = 56;
    std::string svg;
    for (const double share : {0.0, 0.25, 0.5, 0.75, 1.0}) {
      const double value = share * top_value_;
      svg += level("grid", value) + fmt::format(R"(<text class="end" x="{}" y="{:.1f}">{}</text>)",
                                                kPlotLeft - 6, y_of(value) + 4,
                                                share > 0 ? sweep_.figure.text(value) : "0");
    }
    double last = -kLabelWidth;
    for (const auto& [bytes, values] : sweep_.by_size) {
      if (x_of(bytes) - last < kLabelWidth) continue;
      last = x_of(bytes);
      svg += fmt::format(R"(<text class="centre" x="{:.1f}" y="{}">{}</text>)", last, kPlotBottom + 17,
                         format_bytes(bytes));
    }
    return svg;
  }

  template <typename Pick>
  std::string curve(std::string_view style, const Pick& pick) const {
    std::string points;
    for (const auto& [bytes, values] : sweep_.by_size)
      points += fmt::format("{:.1f},{:.1f} ", x_of(bytes), y_of(pick(values)));
    return fmt::format(R"(<polyline class="{}" points="{}"/>)", style, points);
  }

  const Sweep& sweep_;
  double top_value_;
};

}  // namespace

std::string sweeps_section(const Report& report) {
  NameMap<Sweep> sweeps;
  for (const Measurement& m : report.measurements) {
    const Figure figure = sweep_figure(m);
    // `explain` gives the rows of a tool's table a purpose; those of `test` have none.
    const bool on_curve = !m.purpose || m.purpose == Purpose::sweep || m.purpose == Purpose::both_directions;
    if (!on_curve || m.bytes == 0 || !figure.value || *figure.value <= 0) continue;
    Sweep& sweep = sweeps[m.test.text()];
    if (figure.expected || !sweep.figure.expected) sweep.figure = figure;
    sweep.by_size[m.bytes].push_back(*figure.value);
    ++sweep.sizes_of_flow[flow_key(m)];
  }
  std::string html;
  for (const auto& [test, sweep] : sweeps) {
    if (sweep.is_sweep())
      html += fmt::format("<div><h3>{}</h3>{}</div>\n", escape_markup(test), SweepChart(sweep).svg());
  }
  if (html.empty()) return html;
  return R"(<h2>By message size</h2><p class="faint">Solid: the median flow. Dashed: the worst. Dotted: expected.</p>)"
         R"(<div class="panels">)" +
         html + "</div>\n";
}

}  // namespace railcheck::render
