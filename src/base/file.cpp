#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utf8cpp/utf8.h>
#include <zlib.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "base/interrupt.h"
#include "base/parallel.h"

namespace railcheck {
namespace {

constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";

// Turns bytes into UTF-8 as they arrive. Only a byte-order mark makes them UTF-16.
class TextDecoder {
 public:
  Result<std::string> decode(std::string bytes, bool last) {
    bytes.insert(0, std::exchange(held_, {}));
    if (!started_) {
      if (bytes.size() < kUtf8Mark.size() && !last) {
        held_ = std::move(bytes);
        return "";
      }
      started_ = true;
      big_endian_ = bytes.starts_with("\xfe\xff");
      utf16_ = big_endian_ || bytes.starts_with("\xff\xfe");
      if (bytes.size() > 1 && (bytes[0] == 0) != (bytes[1] == 0)) {
        return fail("not text, or UTF-16 without a byte-order mark; save it as UTF-8");
      }
      bytes.erase(0, utf16_ ? 2 : bytes.starts_with(kUtf8Mark) ? kUtf8Mark.size() : 0);
    }
    if (!utf16_) return bytes;
    std::u16string units;
    for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
      units += static_cast<char16_t>(static_cast<uint8_t>(bytes[at + (big_endian_ ? 0 : 1)]) * 256 +
                                     static_cast<uint8_t>(bytes[at + (big_endian_ ? 1 : 0)]));
    }
    // The second half of a surrogate pair comes with the next piece.
    if (!units.empty() && (units.back() & 0xfc00U) == 0xd800) units.pop_back();
    held_ = bytes.substr(units.size() * 2);
    if (last && !held_.empty()) return fail("its UTF-16 is cut off inside a character");
    try {
      return utf8::utf16to8(units);
    } catch (const utf8::exception&) {
      return fail("its UTF-16 is damaged");
    }
  }

 private:
  std::string held_;
  bool started_ = false;
  bool utf16_ = false;
  bool big_endian_ = false;
};

// gzread() would wait until its buffer is full, past any deadline or Ctrl-C, so this calls inflate().
class Gunzip {
 public:
  Gunzip() { inflateInit2(&stream_, MAX_WBITS + 16); }
  ~Gunzip() { inflateEnd(&stream_); }
  Gunzip(const Gunzip&) = delete;
  Gunzip& operator=(const Gunzip&) = delete;

  Result<> unpack(std::string& bytes, bool last, const std::function<Result<>(std::string)>& sink) {
    stream_.next_in = reinterpret_cast<Bytef*>(bytes.data());
    stream_.avail_in = static_cast<uInt>(bytes.size());
    while (stream_.avail_in > 0 || (status_ == Z_OK && stream_.avail_out == 0)) {
      if (status_ == Z_STREAM_END) inflateReset(&stream_);  // several files, joined with cat
      std::string piece(64 * kKiB, '\0');
      stream_.next_out = reinterpret_cast<Bytef*>(piece.data());
      stream_.avail_out = static_cast<uInt>(piece.size());
      status_ = inflate(&stream_, Z_NO_FLUSH);
      piece.resize(piece.size() - stream_.avail_out);
      TRY(sink(std::move(piece)));
      if (status_ != Z_OK && status_ != Z_STREAM_END && status_ != Z_BUF_ERROR)
        return fail("its gzip data is damaged");
    }
    if (last && status_ != Z_STREAM_END) return fail("its gzip data is cut off");
    return {};
  }

 private:
  z_stream stream_{};
  int status_ = Z_OK;
};

void normalise_line_ends(std::string& text) {
  if (text.find('\r') == std::string::npos) return;
  size_t kept = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\r' && at + 1 < text.size() && text[at + 1] == '\n') continue;
    text[kept++] = text[at] == '\r' ? '\n' : text[at];
  }
  text.resize(kept);
}

Result<> write_pieces(const std::string& path, const Fd& fd, const TextSource& content) {
  return content([&](std::string_view piece) { return with_context(path, write_output(fd.get(), piece)); });
}

Result<> write_in_place(const std::string& path, const TextSource& content) {
  const Fd fd(open(path.c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC));
  if (!fd) return fail_errno("cannot write " + path, errno);
  return write_pieces(path, fd, content);
}

// The kernel clears each page when it is first touched, which takes longer than reading a large file.
void prepare_pages(std::string& buffer) {
  constexpr size_t kHugePage = 2 * kMiB;
  void* start = buffer.data();
  size_t room = buffer.capacity();
  if (std::align(kHugePage, kHugePage, start, room) == nullptr) return;
  madvise(start, room, MADV_HUGEPAGE);
  parallel_for(room / kHugePage, computing_threads(),
               [&](size_t page) { static_cast<volatile char*>(start)[page * kHugePage] = 0; });
}

// Does not wait for a FIFO's writer.
Result<Fd> open_input(const std::string& path) {
  Fd fd(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                    : open(path.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (!fd) return fail_errno("cannot read " + path, errno);
  return fd;
}

// Appends the next piece; false at the end.
Result<bool> read_input_piece(const std::string& path, int fd, std::string& buffer) {
  // Standard input may be a slow command or a person pasting; anything else has its writer ready.
  const Deadline silence = Deadline::after(kInputSilenceSeconds);
  while (!wait_readable(fd, Deadline::after(0.1))) {
    if (interrupted()) return fail("{}: interrupted", path);
    if (path != "-" && silence.passed()) {
      return fail("{}: nothing arrived for {}", path, format_seconds(kInputSilenceSeconds));
    }
  }
  return with_context(path, read_some(fd, buffer));
}

}  // namespace

Result<std::string> read_file(const std::string& path, size_t limit) {
  const Fd fd = TRY(open_input(path));
  const auto too_large = [&] { return fail("{}: larger than the limit of {}", path, format_bytes(limit)); };
  std::string bytes;
  if (struct stat status{}; fstat(fd.get(), &status) == 0 && S_ISREG(status.st_mode)) {
    if (std::cmp_greater(status.st_size, limit)) return too_large();
    bytes.reserve(static_cast<size_t>(status.st_size));
    prepare_pages(bytes);
  } else if (S_ISCHR(status.st_mode)) {
    limit = std::min(limit, 64 * kMiB);  // a terminal gives less, and a device such as /dev/zero never ends
  }
  for (;;) {
    const bool more = TRY(read_input_piece(path, fd.get(), bytes));
    if (bytes.size() > limit) return too_large();
    if (!more) return bytes;
  }
}

Result<std::string> read_input(const std::string& path, size_t limit) {
  return with_context(path, decode_text(TRY(read_file(path, limit))));
}

Result<std::string> decode_text(std::string bytes) {
  std::string text = TRY(TextDecoder().decode(std::move(bytes), true));
  normalise_line_ends(text);
  return text;
}

Result<> stream_input(const std::string& path, const TextSink& sink) {
  const Fd fd = TRY(open_input(path));
  TextDecoder decoder;
  const auto decode = [&](std::string piece, bool last = false) -> Result<> {
    if (interrupted()) return fail("interrupted");
    return sink(TRY(decoder.decode(std::move(piece), last)));
  };
  std::string bytes;
  bool more = true;
  while (more && bytes.size() < 2) more = TRY(read_input_piece(path, fd.get(), bytes));
  const bool packed = bytes.starts_with("\x1f\x8b");
  for (Gunzip gunzip;;) {
    TRY(with_context(path, packed ? gunzip.unpack(bytes, !more, decode) : decode(std::exchange(bytes, {}))));
    if (!more) return with_context(path, decode("", true));
    bytes.clear();
    more = TRY(read_input_piece(path, fd.get(), bytes));
  }
}

Result<> write_output(int fd, std::string_view piece) {
  constexpr off_t kStep = 32 * kMiB;
  constexpr off_t kCached = 4 * kStep;
  TRY(write_all(fd, piece));
  const off_t end = lseek(fd, 0, SEEK_CUR);
  if (end < kStep || std::cmp_greater_equal(end % kStep, piece.size())) return {};
  sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
  if (end > kCached) posix_fadvise(fd, 0, end - kCached, POSIX_FADV_DONTNEED);
  return {};
}

Result<> write_file(const std::string& path, std::string_view content) {
  return write_file_from(path, [&](const TextSink& sink) { return sink(content); });
}

Result<> write_file_from(const std::string& path, const TextSource& content) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && (!S_ISREG(old.st_mode) || path.starts_with("/dev/std"))) return write_in_place(path, content);

  const std::string destination = real_path(path).value_or(path);  // a link stays a link
  const std::string scratch = fmt::format("{}.{}.tmp", destination, getpid());
  const Fd fd(open(scratch.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!fd) return fail_errno("cannot write " + path, errno);
  if (exists) fchmod(fd.get(), old.st_mode & ACCESSPERMS);
  Result<> written = write_pieces(path, fd, content);
  if (written && (fsync(fd.get()) != 0 || rename(scratch.c_str(), destination.c_str()) != 0)) {
    written = fail_errno("cannot write " + path, errno);
  }
  if (!written) unlink(scratch.c_str());
  return written;
}

bool path_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

bool is_directory(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

Result<std::string> real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved{};
  if (realpath(path.c_str(), resolved.data()) == nullptr) return fail_errno(path, errno);
  return resolved.data();
}

std::string_view base_name(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path == "/" ? path : path.substr(path.rfind('/') + 1);
}

std::string_view parent_path(std::string_view path) {
  const size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "." : path.substr(0, std::max<size_t>(slash, 1));
}

}  // namespace railcheck
