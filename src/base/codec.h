#pragma once

// JSON for anything built from RAILCHECK_FIELDS, RAILCHECK_ENUM, numbers, strings, optional, vector and
// string-keyed map. A missing key keeps the member's default and an unknown key is passed over, which is
// what lets one release open another's files. Empty optionals are left out.

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/json.h"
#include "base/reflect.h"
#include "base/units.h"

namespace railcheck {

class RepeatedValues;

// Carries the first decoding error, and the path to it, back out.
class Decoder {
 public:
  void (*filter_string)(std::string&) = nullptr;  // applied to every string but the keys
  RepeatedValues* repeated = nullptr;

  bool expected(std::string_view what);  // these three return false, for `return decoder.expected(...)`
  bool inside(std::string_view key);
  bool inside(size_t index);
  Failure failure() const;

 private:
  std::string path_;
  std::string expected_;
};

// Specialise for a type that needs its own JSON: static write(), read() and, optionally, omit().
template <typename T>
struct Codec;

template <typename T>
void write_json(JsonWriter& out, const T& value) {
  Codec<T>::write(out, value);
}

template <typename T>
void write_member(JsonWriter& out, std::string_view key, const T& value) {
  if constexpr (requires { Codec<T>::omit(value); }) {
    if (Codec<T>::omit(value)) return;
  }
  out.key(key);
  write_json(out, value);
}

template <typename T>
std::string to_json(const T& value, JsonStyle style = JsonStyle::compact) {
  JsonWriter out(style);
  write_json(out, value);
  return out.take();
}

template <typename T>
Result<T> from_json(JsonView in, Decoder decoder = {}) {
  T value{};
  if (!Codec<T>::read(in, value, decoder)) return decoder.failure();
  return value;
}

template <typename T>
Result<T> from_json(std::string_view text) {
  const JsonDocument document = TRY(JsonDocument::parse(text));
  return from_json<T>(document.root());
}

template <>
struct Codec<bool> {
  static void write(JsonWriter& out, bool value) { out.boolean(value); }
  static bool read(JsonView in, bool& value, Decoder& decoder);
};

template <>
struct Codec<double> {
  static void write(JsonWriter& out, double value) { out.number(value); }
  static bool read(JsonView in, double& value, Decoder& decoder);
};

template <>
struct Codec<std::string> {
  static void write(JsonWriter& out, const std::string& value) { out.string(value); }
  static bool read(JsonView in, std::string& value, Decoder& decoder);
};

template <std::integral T>
struct Codec<T> {
  static void write(JsonWriter& out, T value) {
    if constexpr (std::is_signed_v<T>) {
      out.integer(value);
    } else {
      out.unsigned_integer(value);
    }
  }
  static bool read(JsonView in, T& value, Decoder& decoder) {
    const auto store = [&](auto number) {
      if (!number || !std::in_range<T>(*number)) return false;
      value = static_cast<T>(*number);
      return true;
    };
    return store(in.unsigned_integer()) || store(in.integer()) || decoder.expected("a whole number in range");
  }
};

template <NamedEnum T>
struct Codec<T> {
  static void write(JsonWriter& out, T value) { out.string(name_of(value)); }
  static bool read(JsonView in, T& value, Decoder& decoder) {
    const std::optional<T> named = enum_named<T>(in.string().value_or("?"));
    if (!named) return decoder.expected("one of " + std::string(enumerator_list(value)));
    value = *named;
    return true;
  }
};

template <typename T>
struct Codec<std::optional<T>> {
  static bool omit(const std::optional<T>& value) { return !value; }
  static void write(JsonWriter& out, const std::optional<T>& value) {
    if (value) {
      write_json(out, *value);
    } else {
      out.null();
    }
  }
  static bool read(JsonView in, std::optional<T>& value, Decoder& decoder) {
    return in.is_null() || Codec<T>::read(in, value.emplace(), decoder);
  }
};

template <typename T>
struct Codec<std::vector<T>> {
  static void write(JsonWriter& out, const std::vector<T>& values) {
    out.begin_array();
    for (const T& value : values) write_json(out, value);
    out.end_array();
  }
  static bool read(JsonView in, std::vector<T>& values, Decoder& decoder) {
    if (!in.is_array()) return decoder.expected("an array");
    JsonCursor elements(in);
    // The two bytes of "{}" can stand for a record of kilobytes.
    if (elements.left() > kGiB / sizeof(T)) return decoder.expected("an array that fits in 1 GiB");
    values.clear();
    values.reserve(elements.left());
    while (elements.left() > 0) {
      if (!Codec<T>::read(elements.next_element(), values.emplace_back(), decoder))
        return decoder.inside(values.size() - 1);
    }
    return true;
  }
};

template <typename Map>
void write_members(JsonWriter& out, const Map& values) {
  out.begin_object();
  for (const auto& [key, value] : values) {
    out.key(key);
    write_json(out, value);
  }
  out.end_object();
}

template <typename T, typename Less>
struct Codec<std::map<std::string, T, Less>> {
  static void write(JsonWriter& out, const std::map<std::string, T, Less>& values) {
    write_members(out, values);
  }
  static bool read(JsonView in, std::map<std::string, T, Less>& values, Decoder& decoder) {
    if (!in.is_object()) return decoder.expected("an object");
    for (JsonCursor members(in); members.left() > 0;) {
      const auto [key, element] = members.next_member();
      T& value = values.try_emplace(values.end(), std::string(key))->second;
      if (!Codec<T>::read(element, value, decoder)) return decoder.inside(key);
    }
    return true;
  }
};

namespace detail {
struct MemberWriter {
  JsonWriter& out;
  template <typename Member>
  void operator()(const Marks& field, const Member& member) const {
    if ((field.flags & out.left_out()) == 0) write_member(out, field.key, member);
  }
};

struct MemberReader {
  mutable JsonCursor members;
  Decoder& decoder;
  mutable bool good = true;
  template <typename Member>
  void operator()(const Marks& field, Member& member) const {
    const JsonView value = members.take_member(field.key);
    if (good && !value.is_null())
      good = Codec<Member>::read(value, member, decoder) || decoder.inside(field.key);
  }
};
}  // namespace detail

template <Record T>
struct RecordCodec {
  static void write(JsonWriter& out, const T& record) {
    out.begin_object();
    for_each_field(record, detail::MemberWriter{out});
    out.end_object();
  }
  static bool read(JsonView in, T& record, Decoder& decoder) {
    if (!in.is_object()) return decoder.expected("an object");
    const detail::MemberReader reader{JsonCursor(in), decoder};
    for_each_field(record, reader);
    return reader.good;
  }
};

template <Record T>
struct Codec<T> : RecordCodec<T> {};

}  // namespace railcheck
