#include "lsp/framing.hpp"

#include <algorithm>
#include <cstdlib>
#include <vector>

namespace {

using torchleak::lsp::Frame;

std::vector<std::string> messages_in(std::string_view stream, std::size_t piece) {
  torchleak::lsp::FrameReader reader;
  std::vector<std::string> messages;
  for (std::size_t at = 0; at < stream.size(); at += piece) {
    reader.feed(stream.substr(at, piece));
    while (const std::optional<Frame> frame = reader.next()) {
      if (frame->kind == Frame::Kind::Message) messages.push_back(frame->text);
    }
  }
  return messages;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string stream(data, data + size);
  // How a pipe cuts the stream must not matter.
  if (messages_in(stream, std::max<std::size_t>(size, 1)) != messages_in(stream, 7)) std::abort();
  return 0;
}
