#include "assay/harness/supervision/command.h"

#include "assay/harness/supervision/process.h"

namespace assay {

CommandResult run_command(const Launch& launch) {
  Process process(launch);
  process.watch_every(std::chrono::milliseconds(50));
  std::string output = process.finish();
  const ProcessEnd& ending = *process.ending();
  return {ending.status == CellStatus::ok, ending.message, std::move(output), process.log()};
}

std::string shell_word(std::string_view text) {
  constexpr std::string_view plain =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+.,/:@%";
  if (!text.empty() && text.find_first_not_of(plain) == text.npos) return std::string(text);
  std::string word = "'";
  for (const char character : text) word += character == '\'' ? "'\\''" : std::string(1, character);
  return word + "'";
}

std::string shell_line(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + shell_word(word);
  return line;
}

std::string last_line(std::string_view text) {
  text = text.substr(0, text.find_last_not_of("\r\n") + 1);
  return std::string(text.substr(text.rfind('\n') + 1));
}

}  // namespace assay
