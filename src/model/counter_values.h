#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

namespace railcheck {

// Raw counts by name, each in its counter's own unit, in the order of the names. A NIC has hundreds, and the
// same ones as the next NIC, so the program keeps each name once and for as long as it runs.
class CounterValues {
 public:
  using mapped_type = uint64_t;
  using value_type = std::pair<std::string_view, uint64_t>;

  CounterValues() = default;
  CounterValues(std::initializer_list<value_type> counts) : CounterValues(std::vector(counts)) {}
  // The names are copied. Of two counts with one name, the first is kept.
  explicit CounterValues(std::vector<value_type> counts);

  // Adds a count of zero if there is none.
  uint64_t& operator[](std::string_view name);

  bool empty() const { return counts_.empty(); }
  auto begin() const { return counts_.begin(); }
  auto end() const { return counts_.end(); }
  bool operator==(const CounterValues&) const = default;

 private:
  std::vector<value_type> counts_;
};

const uint64_t* lookup(const CounterValues& values, std::string_view name);

}  // namespace railcheck
