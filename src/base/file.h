#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/result.h"
#include "base/units.h"

namespace railcheck {

using TextSink = std::function<Result<>(std::string_view)>;
// Hands a text to the sink, piece by piece.
using TextSource = std::function<Result<>(const TextSink&)>;

inline constexpr size_t kMaxInputBytes = 16 * kMiB;
// How long a pipe or FIFO that was named as a file may stay silent.
inline constexpr double kInputSilenceSeconds = 10;

// The exact bytes of a file; "-" is standard input. Errors name it.
Result<std::string> read_file(const std::string& path, size_t limit = kMaxInputBytes);
// A text file as people save them, through decode_text().
Result<std::string> read_input(const std::string& path, size_t limit = kMaxInputBytes);
// UTF-8 with LF line ends, from UTF-8 or from UTF-16 with its byte-order mark, and from CRLF or CR.
Result<std::string> decode_text(std::string bytes);
// Hands over a text file as UTF-8, piece by piece, until it ends or the sink fails. It may be gzipped.
Result<> stream_input(const std::string& path, const TextSink& sink);

// Readers see the old content or the new, never a part. A device or pipe is written in place.
Result<> write_file(const std::string& path, std::string_view content);
Result<> write_file_from(const std::string& path, const TextSource& content);

// Sends a large file to the disk as it grows. A fleet's snapshot would otherwise hold a gigabyte of the
// kernel's cache, and wait for all of it at the end.
Result<> write_output(int fd, std::string_view piece);

bool path_exists(const std::string& path);
bool is_directory(const std::string& path);
Result<std::string> real_path(const std::string& path);
std::string_view base_name(std::string_view path);
std::string_view parent_path(std::string_view path);

}  // namespace railcheck
