#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace railcheck {

using Strings = std::vector<std::string>;

// Looked up by string_view without a copy.
template <typename T>
using NameMap = std::map<std::string, T, std::less<>>;

template <typename T>
const T* lookup(const NameMap<T>& map, std::string_view name) {
  const auto found = map.find(name);
  return found == map.end() ? nullptr : &found->second;
}

// What `work` gave when this key first came.
template <typename T, typename Work>
const T& remembered(NameMap<T>& results, std::string_view key, const Work& work) {
  const T* known = lookup(results, key);
  return known != nullptr ? *known : results.emplace(key, work()).first->second;
}

template <typename Range, typename Value>
bool has(const Range& range, const Value& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

// Below, a predicate or a key may also be a member, as in `filtered(nics, &Nic::active)`.

// The first element that matches, or null.
template <typename Range, typename Predicate>
auto* find_where(Range& range, const Predicate& matches) {
  const auto found = std::find_if(std::begin(range), std::end(range), std::cref(matches));
  return found == std::end(range) ? nullptr : &*found;
}

template <typename Range, typename Predicate>
bool any_of(const Range& range, const Predicate& matches) {
  return std::any_of(std::begin(range), std::end(range), std::cref(matches));
}

template <typename Range, typename Predicate>
bool all_of(const Range& range, const Predicate& matches) {
  return std::all_of(std::begin(range), std::end(range), std::cref(matches));
}

template <typename Range, typename Predicate>
size_t count_where(const Range& range, const Predicate& matches) {
  return static_cast<size_t>(std::count_if(std::begin(range), std::end(range), std::cref(matches)));
}

// The first element with the highest key, or null.
template <typename Range, typename Key>
auto* max_by(Range& range, const Key& key) {
  const auto found = std::ranges::max_element(range, std::less<>(), std::cref(key));
  return found == std::end(range) ? nullptr : &*found;
}

// A stable sort that knows the elements only by position. It is compiled once, and moves an element
// about once. Position `count` is a spare place.
void sort_positions(size_t count, const std::function<bool(size_t, size_t)>& less,
                    const std::function<void(size_t to, size_t from)>& move);

// Elements with equal keys keep their order.
template <typename T, typename Key>
void sort_by(std::vector<T>& values, const Key& key) {
  const auto less = [&](size_t a, size_t b) {
    return std::invoke(key, std::as_const(values[a])) < std::invoke(key, std::as_const(values[b]));
  };
  std::optional<T> spare;
  sort_positions(values.size(), less, [&](size_t to, size_t from) {
    if (to == values.size()) {
      spare.emplace(std::move(values[from]));
    } else {
      values[to] = std::move(from == values.size() ? *spare : values[from]);
    }
  });
}

template <typename Range, typename Predicate>
auto filtered(const Range& range, const Predicate& matches) {
  std::vector<typename Range::value_type> kept;
  std::copy_if(range.begin(), range.end(), std::back_inserter(kept), std::cref(matches));
  return kept;
}

template <typename T, typename Predicate>
std::vector<const T*> pointers_where(const std::vector<T>& values, const Predicate& matches) {
  std::vector<const T*> kept;
  for (const T& value : values) {
    if (std::invoke(matches, value)) kept.push_back(&value);
  }
  return kept;
}

template <typename Range, typename Function>
auto transformed(Range&& range, const Function& function) {
  std::vector<std::decay_t<decltype(std::invoke(function, *range.begin()))>> results;
  results.reserve(range.size());
  for (auto& value : range) results.push_back(std::invoke(function, value));
  return results;
}

// Pairs of a key and the elements that have it, in the order in which the keys first appear.
template <typename T, typename Key>
auto group_by(const std::vector<T>& values, const Key& key) {
  using KeyType = std::decay_t<std::invoke_result_t<const Key&, const T&>>;
  std::vector<std::pair<KeyType, std::vector<const T*>>> groups;
  std::map<KeyType, size_t> positions;
  auto entry = positions.end();
  for (const T& value : values) {
    entry = positions.try_emplace(entry, std::invoke(key, value), groups.size());
    if (entry->second == groups.size()) groups.emplace_back().first = entry->first;
    groups[entry->second].second.push_back(&value);
  }
  return groups;
}

template <typename T, typename Value>
void add_unique(std::vector<T>& values, const Value& value) {
  if (!has(values, value)) values.emplace_back(value);
}

// The keys, each once, in the order in which they first appear.
template <typename Range, typename Key>
auto distinct(const Range& range, const Key& key) {
  decltype(transformed(range, key)) keys;
  for (const auto& value : range) add_unique(keys, std::invoke(key, value));
  return keys;
}

template <typename T>
void append(std::vector<T>& values, std::vector<T> more) {
  if (values.capacity() == 0) return values.swap(more);
  values.insert(values.end(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
}

// For what lasts as long as its command: freeing a fleet piece by piece would only delay the exit.
template <typename T>
void leave_to_exit(T value) {
  // Never destroyed, and still reachable for a leak checker.
  // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): running out of memory ends the program anyway
  static auto* const kLeft = new std::vector<T>;
  kLeft->push_back(std::move(value));
}

}  // namespace railcheck
