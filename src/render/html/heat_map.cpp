#include <array>

#include "base/quote.h"
#include "base/statistics.h"
#include "base/text.h"
#include "render/figure.h"
#include "render/html/sections.h"

namespace railcheck::render {
namespace {

// Past this many targets the table keeps the worst, and a strip of small cells shows them all.
constexpr size_t kMostHeatRows = 32;
constexpr size_t kWorstHeatRows = 12;

constexpr std::array kShadeFloors{0.9, 0.75, 0.5, 0.25, 1e-9};
constexpr size_t kDeadShade = kShadeFloors.size();

// One port in one direction. The median over its partners singles it out: a bad partner spoils only one
// sample.
struct HeatCell {
  std::string device;
  std::vector<double> values;
  std::vector<double> shares;  // of the expected figure; 0 for a failure

  size_t shade() const { return shade_of(median(shares)); }
};

struct HeatRow {
  std::string target;
  NameMap<std::array<HeatCell, 2>> rails;  // sending, receiving

  size_t worst_shade() const {
    size_t worst = 0;
    for (const auto& [rail, cells] : rails) {
      for (const HeatCell& cell : cells) worst = std::max(worst, cell.shares.empty() ? 0 : cell.shade());
    }
    return worst;
  }

  const HeatCell* cell(const std::string& rail, size_t direction) const {
    const auto* cells = lookup(rails, rail);
    return cells != nullptr && !cells->at(direction).shares.empty() ? &cells->at(direction) : nullptr;
  }
};

class HeatMap {
 public:
  explicit HeatMap(const std::vector<const Measurement*>& measurements)
      : test_(measurements.front()->test.text()) {
    std::vector<double> all;
    for (const Measurement* measurement : measurements) {
      const Figure figure = main_figure(*measurement);
      if (figure.value) all.push_back(*figure.value);
      bytes_ = std::max(bytes_, measurement->bytes);
      if (figure.value || figure_.unit.empty()) figure_ = figure;
    }
    typical_ = median(all);
    NameMap<HeatRow> rows;
    for (const Measurement* measurement : measurements) add(rows, *measurement);
    for (auto& [target, row] : rows) rows_.push_back(std::move(row));
    std::sort(rows_.begin(), rows_.end(),
              [](const HeatRow& a, const HeatRow& b) { return natural_less(a.target, b.target); });
    std::sort(rails_.begin(), rails_.end(), natural_less);
  }

  std::string html() const {
    const std::string against = figure_.expected ? "expected " + figure_.text(*figure_.expected)
                                                 : "against the median, " + figure_.text(typical_);
    std::string html =
        fmt::format(R"(<div><h3>{}</h3><p class="faint">{}, in {}; {}</p>)", escape_markup(test_),
                    format_bytes(bytes_), in_megabits() ? "Mb/s" : figure_.unit, against);
    std::vector<const HeatRow*> shown;
    shown.reserve(rows_.size());
    for (const HeatRow& row : rows_) shown.push_back(&row);
    if (shown.size() > kMostHeatRows) {
      std::stable_sort(shown.begin(), shown.end(),
                       [](auto* a, auto* b) { return a->worst_shade() > b->worst_shade(); });
      shown.resize(kWorstHeatRows);
      html += strips() +
              fmt::format(R"(<p class="faint">The worst {} of {} targets:</p>)", shown.size(), rows_.size());
    }
    return html + table(shown) + "</div>\n";
  }

 private:
  bool in_megabits() const { return figure_.unit == "Gb/s" && typical_ > 0 && typical_ < 1; }

  void add(NameMap<HeatRow>& rows, const Measurement& measurement) {
    const Figure figure = main_figure(measurement);
    const double expected = figure.expected.value_or(typical_);
    double share = 0;
    if (figure.value > 0 && expected > 0)
      share = figure.lower_is_better ? expected / *figure.value : *figure.value / expected;
    const std::array ends{&measurement.from, &measurement.to};
    for (size_t direction = 0; direction < ends.size(); ++direction) {
      const Endpoint& end = *ends.at(direction);
      const std::string rail = end.rail.value_or(end.device);
      add_unique(rails_, rail);
      HeatRow& row = rows[end.target];
      row.target = end.target;
      HeatCell& cell = row.rails[rail].at(direction);
      cell.device = end.device;
      cell.shares.push_back(share);
      if (figure.value) cell.values.push_back(*figure.value);
    }
  }

  std::string cell_html(const HeatCell* cell) const {
    if (cell == nullptr) return "<td>";
    const double value = median(cell->values) * (in_megabits() ? 1000 : 1);
    return fmt::format(R"(<td class="h{}" title="{}: {:.0f}% of expected, from {}">{})", cell->shade(),
                       escape_markup(cell->device), 100 * median(cell->shares),
                       count_of(cell->shares.size(), "flow"),
                       cell->shade() == kDeadShade ? "✕" : format_number(value));
  }

  std::string table(const std::vector<const HeatRow*>& rows) const {
    std::string html = R"(<table class="heat"><tr><th>)";
    for (const std::string& rail : rails_) html += fmt::format(R"(<th colspan="2">{})", escape_markup(rail));
    html += "<tr><th>";
    for (size_t i = 0; i < rails_.size(); ++i) html += "<th>out<th>in";
    for (const HeatRow* row : rows) {
      html += fmt::format("\n<tr><th scope=\"row\">{}", escape_markup(row->target));
      for (const std::string& rail : rails_)
        html += cell_html(row->cell(rail, 0)) + cell_html(row->cell(rail, 1));
    }
    return html + "</table>";
  }

  // A column for each target and a line for each rail, drawn as one path for each shade.
  std::string strips() const {
    constexpr size_t kPerStrip = 128;
    constexpr size_t kPitch = 8;
    constexpr size_t kCaption = 18;
    const size_t strip_height = kCaption + (rails_.size() * kPitch);
    std::array<std::string, kDeadShade + 1> paths;
    std::string captions;
    for (size_t i = 0; i < rows_.size(); ++i) {
      const size_t top = (i / kPerStrip * strip_height) + kCaption;
      const size_t left = i % kPerStrip * kPitch;
      if (i % (kPerStrip / 4) == 0) {
        captions +=
            fmt::format(R"(<text x="{}" y="{}">{}</text>)", left, top - 4, escape_markup(rows_[i].target));
      }
      for (size_t rail = 0; rail < rails_.size(); ++rail) {
        std::optional<size_t> shade;
        for (const HeatCell* cell : {rows_[i].cell(rails_[rail], 0), rows_[i].cell(rails_[rail], 1)}) {
          if (cell != nullptr) shade = std::max(shade.value_or(0), cell->shade());
        }
        if (shade) paths.at(*shade) += fmt::format("M{} {}h7v7h-7z", left, top + (rail * kPitch));
      }
    }
    std::string svg = fmt::format(
        R"(<svg role="img" aria-label="Every rail of every target" width="{0}" viewBox="0 0 {0} {1}">)",
        kPerStrip * kPitch, (rows_.size() + kPerStrip - 1) / kPerStrip * strip_height);
    for (size_t shade = 0; shade < paths.size(); ++shade)
      svg += fmt::format(R"(<path class="h{}" d="{}"/>)", shade, paths.at(shade));
    return svg + captions + "</svg>";
  }

  std::string test_;
  uint64_t bytes_ = 0;
  Figure figure_;
  double typical_ = 0;
  Strings rails_;
  std::vector<HeatRow> rows_;
};

// A retest takes the place of the first figure, as it does in the verdict.
void take_retest(std::vector<const Measurement*>& flow, const Measurement& retest) {
  // A slow link makes the engine shorten its messages, so a lone figure's size need not match.
  const auto same_size = [&](const Measurement* first) {
    return flow.size() == 1 || first->bytes == retest.bytes;
  };
  const Measurement** first = find_where(flow, same_size);
  if (first != nullptr && is_worse(retest, **first)) *first = &retest;
}

// Each flow's worst figure at its largest size; and every failure, whose size may not be known.
std::vector<const Measurement*> worst_figures(const std::vector<const Measurement*>& measurements) {
  NameMap<std::vector<const Measurement*>> flows;
  for (const Measurement* measurement : measurements) {
    std::vector<const Measurement*>& flow = flows[flow_key(*measurement)];
    if (measurement->purpose) {
      take_retest(flow, *measurement);
    } else {
      flow.push_back(measurement);
    }
  }
  std::vector<const Measurement*> kept;
  for (const auto& [key, flow] : flows) {
    uint64_t largest = 0;
    for (const Measurement* measurement : flow) largest = std::max(largest, measurement->bytes);
    for (const Measurement* measurement : flow) {
      // An error that is held against nobody, as when a target is lost, says nothing of the ports.
      const bool unblamed = measurement->status == Status::info || measurement->status == Status::unknown;
      if (measurement->error ? !unblamed : measurement->bytes == largest) kept.push_back(measurement);
    }
  }
  return kept;
}

}  // namespace

size_t shade_of(double share) {
  return std::count_if(kShadeFloors.begin(), kShadeFloors.end(),
                       [&](double least) { return !(share >= least); });
}

std::string heat_maps_section(const Report& report) {
  NameMap<std::vector<const Measurement*>> by_test;
  Strings order;
  for (const Measurement& measurement : report.measurements) {
    // A tool's pasted output does not name the far end.
    if (measurement.purpose.value_or(Purpose::retest) != Purpose::retest || measurement.to.target.empty())
      continue;
    add_unique(order, measurement.test.text());
    by_test[measurement.test.text()].push_back(&measurement);
  }
  std::string maps;
  for (const std::string& test : order) {
    const std::vector<const Measurement*> drawn = worst_figures(by_test[test]);
    if (!drawn.empty()) maps += HeatMap(drawn).html();
  }
  if (maps.empty()) return maps;
  return R"(<h2>Measurements</h2><p class="legend">Each port's median over its partners, as a share of the expected: )"
         R"(<span class="h0">90% or more</span><span class="h1">75%</span><span class="h2">50%</span>)"
         R"(<span class="h3">25%</span><span class="h4">less</span><span class="h5">✕ failed</span></p><div class="panels">)" +
         maps + "</div>\n";
}

}  // namespace railcheck::render
