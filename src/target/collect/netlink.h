#pragma once

// Netlink requests and replies as plain bytes, so that their parsers can be tested without a kernel.

#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/containers.h"
#include "base/result.h"

struct nl_sock;

namespace railcheck::collect {

template <typename T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// Empty if the bytes end too soon.
template <typename T>
std::optional<T> struct_at(std::string_view bytes, size_t offset = 0) {
  if (offset > bytes.size() || bytes.size() - offset < sizeof(T)) return std::nullopt;
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

// One attribute, padded.
std::string attribute(int type, std::string_view payload);

// The attributes that follow a fixed header. It points into the bytes.
class Attributes {
 public:
  explicit Attributes(std::string_view bytes, size_t header_size = 0);

  std::vector<std::string_view> all(int type) const;
  std::optional<std::string_view> find(int type) const;
  std::string text(int type) const;
  Attributes nested(int type) const { return Attributes(find(type).value_or("")); }

  template <typename T>
  std::optional<T> get(int type) const {
    return struct_at<T>(find(type).value_or(""));
  }

 private:
  std::vector<std::pair<int, std::string_view>> found_;
};

class Netlink {
 public:
  // A socket that could not be opened fails each request with the reason.
  explicit Netlink(int protocol);

  // The payload of the reply, or of each reply.
  Result<std::string> ask(int type, std::string request);
  Result<Strings> dump(int type, std::string request);

 private:
  Result<Strings> exchange(int type, int flags, std::string& request);

  std::unique_ptr<nl_sock, void (*)(nl_sock*)> socket_;
  std::optional<Error> broken_;
};

}  // namespace railcheck::collect
