#include "lsp/framing.hpp"

#include <algorithm>
#include <charconv>
#include <limits>

#include "source/text.hpp"

namespace torchleak::lsp {
namespace {

constexpr std::size_t kMaxHeaderBytes = 8192;
constexpr std::size_t kMaxLengthLineBytes = 64;
constexpr std::string_view kLengthField = "content-length:";

/// The value of a line that is a well-formed Content-Length field.
std::optional<std::size_t> content_length(std::string_view line) {
  if (lower_case(line.substr(0, kLengthField.size())) != kLengthField) return std::nullopt;
  const std::string_view digits = trim(line.substr(kLengthField.size()));
  std::size_t length = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), length);
  if (digits.empty() || end != digits.data() + digits.size()) return std::nullopt;
  return error == std::errc() ? length : std::numeric_limits<std::size_t>::max();
}

bool names_another_charset(std::string_view line) {
  const std::string field = lower_case(line);
  return field.starts_with("content-type:") && contains(field, "charset") &&
         !contains_any(field, {"utf-8", "utf8"});
}

std::string_view without_return(std::string_view line) {
  return line.substr(0, line.size() - (line.ends_with('\r') ? 1 : 0));
}

}  // namespace

void FrameReader::feed(std::string_view bytes) {
  buffer_.erase(0, at_);
  at_ = 0;
  if (buffer_.empty()) buffer_.shrink_to_fit();
  buffer_ += bytes;
}

/// JSON has no line break inside a string, so no body can be mistaken for a Content-Length line.
bool FrameReader::find_header() {
  for (; at_ < buffer_.size(); ++at_) {
    if (buffer_[at_] != 'C' && buffer_[at_] != 'c') continue;
    const std::string_view ahead = unread().substr(0, kMaxLengthLineBytes);
    const std::size_t end = ahead.find('\n');
    if (end == std::string_view::npos && ahead.size() < kMaxLengthLineBytes) return false;
    if (end != std::string_view::npos && content_length(without_return(ahead.substr(0, end)))) {
      is_lost_ = false;
      return true;
    }
  }
  return false;
}

Frame FrameReader::lose_track(std::size_t skipped, Frame::Kind kind, std::string cause) {
  at_ += skipped;
  is_lost_ = true;
  return {kind, std::move(cause)};
}

std::optional<Frame> FrameReader::next() {
  if (is_lost_ && !find_header()) return std::nullopt;
  at_ = std::min(buffer_.find_first_not_of("\r\n", at_), buffer_.size());
  const std::string_view header = unread().substr(0, kMaxHeaderBytes);
  std::optional<std::size_t> length;
  bool is_utf8 = true;
  std::size_t body = 0;
  for (bool is_complete = false; !is_complete;) {
    const std::size_t end = header.find('\n', body);
    if (end == std::string_view::npos) {
      if (header.size() < kMaxHeaderBytes) return std::nullopt;
      return lose_track(kMaxHeaderBytes - kMaxLengthLineBytes, Frame::Kind::Malformed,
                        "the header is longer than 8 KiB");
    }
    const std::string_view line = without_return(header.substr(body, end - body));
    if (const auto value = content_length(line)) length = value;
    is_utf8 = is_utf8 && !names_another_charset(line);
    is_complete = line.empty();
    body = end + 1;
  }
  // What looks like a field may be the tail of a miscounted body, with the next header joined to it.
  if (!length) return lose_track(1, Frame::Kind::Malformed, "the header has no valid Content-Length");
  if (*length > kMaxMessageBytes)
    return lose_track(body, Frame::Kind::Oversized, "the message is larger than the limit of 64 MiB");
  if (unread().size() - body < *length) return std::nullopt;
  const std::string_view text = unread().substr(body, *length);
  at_ += body + *length;
  if (!is_utf8) return Frame{Frame::Kind::Malformed, "the charset must be utf-8"};
  return Frame{Frame::Kind::Message, std::string(text)};
}

std::string framed(std::string_view body) {
  return "Content-Length: " + std::to_string(body.size()) + "\r\n\r\n" + std::string(body);
}

}  // namespace torchleak::lsp
