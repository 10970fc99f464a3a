#include "fix/draft.hpp"

#include <algorithm>
#include <ranges>

#include "source/layout.hpp"

namespace torchleak {
namespace {

constexpr std::size_t kContextLines = 3;

/// With their line breaks, as `patch` counts them.
std::vector<std::string_view> lines_of(std::string_view bytes) {
  std::vector<std::string_view> lines;
  while (!bytes.empty()) {
    lines.push_back(bytes.substr(0, std::min(bytes.find('\n'), bytes.size() - 1) + 1));
    bytes.remove_prefix(lines.back().size());
  }
  return lines;
}

struct DiffLine {
  char mark;
  std::string_view bytes;
};

std::string hunks(const std::vector<DiffLine>& lines) {
  const auto is_change = [](const DiffLine& line) { return line.mark != ' '; };
  const auto range = [&](std::size_t begin, std::size_t end, char absent) {
    const auto count = [&](std::size_t from, std::size_t to) {
      return std::ranges::count_if(std::span(lines).subspan(from, to - from),
                                   [&](const DiffLine& line) { return line.mark != absent; });
    };
    return std::to_string(count(0, begin) + (count(begin, end) > 0 ? 1 : 0)) + "," +
           std::to_string(count(begin, end));
  };
  std::string text;
  for (std::size_t first = 0; first < lines.size(); ++first) {
    if (!is_change(lines[first])) continue;
    std::size_t last = first;
    for (std::size_t next = first; next < lines.size() && next <= last + 2 * kContextLines + 1; ++next) {
      if (is_change(lines[next])) last = next;
    }
    const std::size_t begin = first - std::min(first, kContextLines);
    const std::size_t end = std::min(lines.size(), last + kContextLines + 1);
    text += "@@ -" + range(begin, end, '+') + " +" + range(begin, end, '-') + " @@\n";
    for (const DiffLine& line : std::span(lines).subspan(begin, end - begin))
      text.append(1, line.mark)
          .append(line.bytes)
          .append(line.bytes.ends_with('\n') ? "" : "\n\\ No newline at end of file\n");
    first = last;
  }
  return text;
}

}  // namespace

Draft::Draft(std::string bytes) : original_(std::move(bytes)) {
  for (const std::string_view line : lines_of(original_))
    lines_.push_back({std::string(line), lines_.size()});
}

std::string Draft::bytes() const {
  std::string all;
  for (const Line& line : lines_) all += line.bytes;
  return all;
}

void Draft::replace(std::size_t begin, std::size_t end, const std::string& bytes) {
  auto first = lines_.begin();
  std::size_t offset = 0;
  for (; first + 1 != lines_.end() && offset + first->bytes.size() <= begin; ++first)
    offset += first->bytes.size();
  auto last = first;
  std::string text;
  while (last != lines_.end() && offset + text.size() <= end) text += (last++)->bytes;
  text.replace(begin - offset, end - begin, bytes);
  std::vector<Line> made;
  auto unmatched = first;
  for (const std::string_view line : lines_of(text)) {
    const auto same = std::ranges::find(unmatched, last, line, &Line::bytes);
    made.push_back({std::string(line), same != last ? same->origin : kNew});
    if (same != last) unmatched = same + 1;
  }
  lines_.insert(lines_.erase(first, last), made.begin(), made.end());
}

void Draft::apply(const File& file, const std::vector<Edit>& edits) {
  const std::string before = bytes();
  const Layout layout(file.source(), before);
  Draft next = *this;
  std::string meant(file.source().text());
  for (const Edit& edit : std::views::reverse(edits)) {
    meant.replace(edit.span.begin, edit.span.end - edit.span.begin, edit.text);
    next.replace(layout.byte_at(edit.span.begin), layout.byte_at(edit.span.end),
                 layout.spell(edit.text, edit.span.begin));
  }
  const File result(file.path(), next.bytes());
  if (result.source().text() != meant) throw SourceError("the fix cannot be written in its encoding");
  if (!result.failure().empty() || result.tree().errors().size() > file.tree().errors().size())
    throw SourceError("it would not parse after the fix");
  *this = std::move(next);
}

std::string Draft::diff(const std::string& name) const {
  const std::vector<std::string_view> old = lines_of(original_);
  std::vector<DiffLine> lines;
  std::size_t next_old = 0;
  for (auto line = lines_.begin(); line != lines_.end() || next_old < old.size();) {
    const auto kept =
        std::find_if(line, lines_.end(), [](const Line& other) { return other.origin != kNew; });
    for (const std::size_t stop = kept != lines_.end() ? kept->origin : old.size(); next_old < stop;
         ++next_old)
      lines.push_back({'-', old[next_old]});
    for (; line != kept; ++line) lines.push_back({'+', line->bytes});
    if (line == lines_.end()) break;
    lines.push_back({' ', (line++)->bytes});
    ++next_old;
  }
  // A tab tells `patch` where a name with spaces ends.
  const std::string header = name + (name.find(' ') != std::string::npos ? "\t\n" : "\n");
  return "--- " + header + "+++ " + header + hunks(lines);
}

}  // namespace torchleak
