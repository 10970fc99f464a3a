#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace torchleak::lsp {

constexpr std::size_t kMaxMessageBytes = std::size_t{64} << 20U;

struct Frame {
  enum class Kind : std::uint8_t { Message, Malformed, Oversized };
  Kind kind = Kind::Message;
  /// The body of a message, or else what was wrong.
  std::string text;

  bool operator==(const Frame&) const = default;
};

/// Cuts a stream of bytes into messages. After a bad header it carries on at the next good one.
class FrameReader {
 public:
  void feed(std::string_view bytes);
  /// Nothing until more bytes are fed.
  std::optional<Frame> next();

 private:
  std::string_view unread() const { return std::string_view(buffer_).substr(at_); }
  bool find_header();
  Frame lose_track(std::size_t skipped, Frame::Kind kind, std::string cause);

  std::string buffer_;
  std::size_t at_ = 0;
  bool is_lost_ = false;
};

/// A body with its header.
std::string framed(std::string_view body);

}  // namespace torchleak::lsp
