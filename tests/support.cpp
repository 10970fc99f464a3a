#include "support.hpp"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "cli/command.hpp"
#include "engine/analysis.hpp"
#include "source/text.hpp"

namespace torchleak {

namespace fs = std::filesystem;

const std::string kLeak =
    "for x, y in loader:\n"
    "    opt.zero_grad()\n"
    "    loss = F.mse_loss(net(x), y)\n"
    "    loss.backward()\n"
    "    opt.step()\n"
    "    total += loss\n";

fs::path source_dir() { return TORCHLEAK_SOURCE_DIR; }

std::vector<fs::path> case_paths() {
  const std::set<fs::path> sorted{fs::directory_iterator(source_dir() / "fixtures/cases"),
                                  fs::directory_iterator()};
  return {sorted.begin(), sorted.end()};
}

Sources read_case(const fs::path& path) {
  if (!fs::is_directory(path)) return {{"main.py", read_file(path)}};
  Sources sources;
  for (const auto& entry : fs::recursive_directory_iterator(path)) {
    if (entry.path().extension() == ".py")
      sources[entry.path().lexically_relative(path).string()] = read_file(entry);
  }
  return sources;
}

Reports expected_reports(const Sources& sources) {
  constexpr std::string_view kMark = "# expect: ";
  Reports reports;
  for (const auto& [name, text] : sources) {
    int number = 0;
    for (const std::string_view line : split(text, '\n')) {
      ++number;
      if (!contains(line, kMark)) continue;
      for (const std::string_view code : split(line.substr(line.find(kMark) + kMark.size()), ',')) {
        reports.insert(name + ":" + std::to_string(number) + ":" + std::string(trim(code)));
      }
    }
  }
  return reports;
}

Reports actual_reports(const Sources& sources) {
  const Sandbox sandbox(sources);
  Project project(fs::current_path());
  std::string all_text;
  for (const auto& [name, text] : sources) {
    project.add(project.root() / name);
    all_text += text;
  }
  const Analysis analysis = analyse(project, project.members(), all_rules(), Models::builtin(), 1);
  Reports reports;
  for (const Finding& finding : analysis.findings) {
    if (!finding.rule->check->is_on_by_default && !contains(all_text, finding.rule->code)) continue;
    const File& file = *finding.site.file;
    reports.insert(file.path().lexically_relative(project.root()).string() + ":" +
                   std::to_string(file.source().position(finding.site.span.begin).line) + ":" +
                   std::string(finding.rule->code));
  }
  for (const Skipped& skipped : analysis.skipped) reports.insert("skipped: " + skipped.reason);
  return reports;
}

Sandbox::Sandbox(const Sources& files) : previous_(fs::current_path()) {
  std::string name = (fs::temp_directory_path() / "torchleak-XXXXXX").string();
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make a temporary folder");
  folder_ = name;
  fs::current_path(folder_);
  fs::create_directory(".git");
  for (const auto& [path, text] : files) {
    fs::create_directories((folder_ / path).parent_path());
    std::ofstream(path, std::ios::binary) << text;
  }
}

Sandbox::~Sandbox() {
  std::error_code ignored;
  fs::current_path(previous_, ignored);
  fs::remove_all(folder_, ignored);
}

Outcome run(const std::vector<std::string>& arguments, const std::string& input, bool colour) {
  std::istringstream in(input);
  std::ostringstream out;
  std::ostringstream err;
  const int status = run_command(arguments, {in, out, err, colour, colour});
  return {status, out.str(), err.str()};
}

}  // namespace torchleak
