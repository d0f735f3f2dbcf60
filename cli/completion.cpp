#include "cli/completion.hpp"

#include <fmt/format.h>

#include <sstream>

namespace gpufleet::cli {
namespace {

/// Empty for a positional argument.
std::vector<std::string> flags_of(const Option& option) {
  std::vector<std::string> flags;
  std::istringstream names(option.names);
  for (std::string name; std::getline(names, name, ',');) {
    if (name.starts_with('-')) flags.push_back(name);
  }
  return flags;
}

bool takes_value(const Option& option) {
  return !std::holds_alternative<bool*>(option.target);
}

/// Inside double quotes, which all three shells read alike once these characters are gone.
std::string shell_safe(std::string text) {
  std::erase_if(text, [](char byte) { return std::string_view("\"$`\\!\n[]").find(byte) != std::string_view::npos; });
  return text;
}

std::string bash_completion(const std::vector<Command>& commands) {
  std::string names;
  std::string value_cases;
  std::string flag_cases;
  for (const Command& command : commands) {
    names += command.name + " ";
    std::string words = "--help";
    for (const Option& option : command.options) {
      const std::string choices = fmt::format("{}", fmt::join(option.choices, " "));
      if (flags_of(option).empty() && !choices.empty()) words += " " + choices;
      for (const std::string& flag : flags_of(option)) {
        words += " " + flag;
        if (takes_value(option))
          value_cases += fmt::format("    {}:{}) words=\"{}\" ;;\n", command.name, flag, choices);
      }
    }
    flag_cases += fmt::format("    {}:*) words=\"{}\" ;;\n", command.name, words);
  }
  return fmt::format(R"sh(# shellcheck shell=bash
_gpufleet() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} command="" words=""
  if [[ $current == = ]]; then current=""; fi
  if [[ $previous == = ]]; then previous=${{COMP_WORDS[COMP_CWORD - 2]}}; fi
  if ((COMP_CWORD > 1)); then command=${{COMP_WORDS[1]}}; fi
  case $command:$previous in
    :*) words="{}--help --version" ;;
{}{}  esac
  COMPREPLY=()
  local word
  for word in $words; do
    if [[ $word == "$current"* ]]; then COMPREPLY+=("$word"); fi
  done
}}
complete -o default -F _gpufleet gpufleet kubectl-gpufleet
)sh",
                     names, value_cases, flag_cases);
}

std::string zsh_completion(const std::vector<Command>& commands) {
  std::string summaries;
  std::string cases;
  for (const Command& command : commands) {
    summaries += fmt::format("    \"{}:{}\"\n", command.name, shell_safe(command.summary));
    cases += fmt::format("    {}) _arguments \"--help[Show help]\"", command.name);
    for (const Option& option : command.options) {
      const std::string values =
          option.choices.empty() ? "_files" : fmt::format("({})", fmt::join(option.choices, " "));
      if (flags_of(option).empty()) cases += fmt::format(" \\\n      \":{}:{}\"", option.names, values);
      for (const std::string& flag : flags_of(option)) {
        const bool valued = takes_value(option);
        cases += fmt::format(" \\\n      \"*{}{}[{}]{}\"", flag, valued && flag.starts_with("--") ? "=" : "",
                             shell_safe(option.help), valued ? ":value:" + values : "");
      }
    }
    cases += " ;;\n";
  }
  return fmt::format(R"sh(#compdef gpufleet kubectl-gpufleet
_gpufleet() {{
  local -a subcommands=(
{}  )
  if ((CURRENT == 2)); then
    _describe command subcommands
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}
if [[ $funcstack[1] == _gpufleet ]]; then _gpufleet "$@"; else compdef _gpufleet gpufleet kubectl-gpufleet; fi
)sh",
                     summaries, cases);
}

std::string fish_completion(const std::vector<Command>& commands) {
  std::string script = "complete -c kubectl-gpufleet -w gpufleet\n";
  for (const Command& command : commands) {
    script += fmt::format("complete -c gpufleet -f -n __fish_use_subcommand -a {} -d \"{}\"\n", command.name,
                          shell_safe(command.summary));
    for (const Option& option : command.options) {
      const std::vector<std::string> flags = flags_of(option);
      if (flags.empty() && option.choices.empty()) continue;
      script += fmt::format("complete -c gpufleet -n \"__fish_seen_subcommand_from {}\"", command.name);
      for (const std::string& flag : flags) {
        script += flag.starts_with("--") ? " -l " + flag.substr(2) : " -s " + flag.substr(1);
      }
      if (!flags.empty() && takes_value(option)) script += " -r";
      if (!option.choices.empty()) script += fmt::format(" -f -a \"{}\"", fmt::join(option.choices, " "));
      script += fmt::format(" -d \"{}\"\n", shell_safe(option.help));
    }
  }
  return script;
}

}  // namespace

std::string completion_script(const std::string& shell, const std::vector<Command>& commands) {
  if (shell == "zsh") return zsh_completion(commands);
  return shell == "fish" ? fish_completion(commands) : bash_completion(commands);
}

}  // namespace gpufleet::cli
