"""Shell completion. Names come from `safe_name`, so no shell finds anything in them to expand."""

from pathlib import Path

from crabfleet.crab.arguments import COMMANDS, SHELLS
from crabfleet.crab.commands import tools_in_reach
from crabfleet.crab.home import Home
from sessions.manifests.names import repo_name
from sessions.manifests.reader import scan
from sessions.manifests.replies import Completions

BASH = """\
_crab() {
  local typed=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} names=
  if [[ $typed == -* ]]; then
    names="--json --help"
    case $command in watch|follow) names+=" --stop" ;; tool) names+=" --timeout" ;; esac
  elif ((COMP_CWORD == 1)); then
    names="@COMMANDS@"
  else
    case $command in
      tool) ((COMP_CWORD == 2)) && names=$(crab completions bash --names tools 2>/dev/null) ;;
      enter|leave|inspect|watch|follow) names=$(crab completions bash --names repos 2>/dev/null) ;;
      completions) names="@SHELLS@" ;;
    esac
    case $command in enter|inspect|watch|follow|list) compopt -o plusdirs 2>/dev/null ;; esac
  fi
  COMPREPLY=($(compgen -W "$names" -- "$typed"))
}
complete -o default -F _crab crab
"""

ZSH = """\
_crab() {
  if [[ $PREFIX == -* ]]; then
    compadd -- --json --help
    case $words[2] in watch|follow) compadd -- --stop ;; tool) compadd -- --timeout ;; esac
  elif ((CURRENT == 2)); then
    compadd @COMMANDS@
  else
    case $words[2] in
      tool)
        if ((CURRENT == 3)); then
          compadd -- ${(f)"$(crab completions zsh --names tools 2>/dev/null)"}
        else
          _files
        fi ;;
      enter|leave|inspect|watch|follow)
        compadd -- ${(f)"$(crab completions zsh --names repos 2>/dev/null)"}
        _files -/ ;;
      list) _files -/ ;;
      completions) compadd @SHELLS@ ;;
    esac
  fi
}
(($+functions[compdef])) || { autoload -Uz compinit && compinit -i }
compdef _crab crab
"""

FISH = """\
function __crab_after
    contains -- (commandline -opc)[2] $argv
end
complete -c crab -l json -d 'Print one JSON object'
complete -c crab -n '__crab_after watch follow' -l stop
complete -c crab -n '__crab_after tool' -x -l timeout
complete -c crab -f -n __fish_use_subcommand -a '@COMMANDS@'
complete -c crab -f -n '__crab_after completions' -a '@SHELLS@'
complete -c crab -f -n '__crab_after tool; and test (count (commandline -opc)) -eq 2' \\
    -a '(crab completions fish --names tools 2>/dev/null)'
complete -c crab -f -n '__crab_after enter leave inspect watch follow' \\
    -a '(crab completions fish --names repos 2>/dev/null)'
complete -c crab -f -n '__crab_after enter inspect watch follow list' \\
    -a '(__fish_complete_directories)'
"""


def completions(home: Home, shell: str, names: str | None) -> Completions:
    if names == "tools":
        found = [tool.name for tool in tools_in_reach(home.state())]
    elif names == "repos":
        found = [repo_name(place.name) for place in home.state().places]
        found += [repo.name for repo in scan(Path.cwd())]
    else:
        script = {"bash": BASH, "zsh": ZSH, "fish": FISH}[shell]
        script = script.replace("@COMMANDS@", " ".join(COMMANDS))
        return Completions(shell, script.replace("@SHELLS@", " ".join(SHELLS)))
    return Completions(shell, "".join(f"{name}\n" for name in sorted(set(found))))
