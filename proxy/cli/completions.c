/* Shell completions, from the same descriptions as --help. Each script has a function that gives
 * the words that may follow a command, and a fixed part that finds the command being typed. */
#include "proxy/cli/commands.h"

struct shell {
    const char *name;
    const char *head, *tail;
    const char *open_case, *close_case; /* around a command's path */
    const char *end_case;
    char separator; /* between a word and its description; NUL if it shows none */
};

static const struct shell shells[] = {
    {"bash", "_postern_words() {\n  case $1 in\n",
     "  *) return 1 ;;\n  esac\n}\n"
     "_postern() {\n"
     "  local at=postern typed=${COMP_WORDS[COMP_CWORD]} word\n"
     "  for word in \"${COMP_WORDS[@]:1:COMP_CWORD-1}\"; do\n"
     "    [[ $word == -- ]] && return\n"
     "    _postern_words \"$at $word\" >/dev/null && at+=\" $word\"\n"
     "  done\n"
     "  mapfile -t COMPREPLY < <(compgen -W \"$(_postern_words \"$at\")\" -- \"$typed\" |\n"
     "    if [[ $typed == -* ]]; then cat; else grep -v '^-'; fi)\n"
     "}\n"
     "complete -o default -F _postern postern",
     "  '", "') printf '%s\\n'", " ;;\n", '\0'},
    {"zsh", "#compdef postern\n_postern_words() {\n  case $1 in\n",
     "  *) return 1 ;;\n  esac\n}\n"
     "local at=postern word\n"
     "local -a choices\n"
     "for word in ${words[2,CURRENT-1]}; do\n"
     "  [[ $word == -- ]] && { _files; return }\n"
     "  _postern_words \"$at $word\" >/dev/null && at+=\" $word\"\n"
     "done\n"
     "choices=(${(f)\"$(_postern_words $at)\"})\n"
     "[[ $PREFIX == -* ]] || choices=(${choices:#-*})\n"
     "_describe postern choices || _files",
     "  '", "') printf '%s\\n'", " ;;\n", ':'},
    {"fish", "function __postern_words\n  switch $argv[1]\n",
     "  case '*'\n    return 1\n  end\nend\n"
     "function __postern_choices\n"
     "  set -l at postern\n"
     "  for word in (commandline -opc)[2..]\n"
     "    test $word = --; and return 1\n"
     "    __postern_words \"$at $word\" >/dev/null; and set at \"$at $word\"\n"
     "  end\n"
     "  if string match -q -- '-*' (commandline -ct)\n"
     "    __postern_words $at\n"
     "  else\n"
     "    __postern_words $at | string match -v -- '-*'\n"
     "  end\n"
     "end\n"
     "complete -c postern -n '__postern_choices >/dev/null' -f -a '(__postern_choices)'",
     "  case '", "'\n    printf '%s\\n'", "\n", '\t'},
};

struct script {
    const struct shell *shell;
    struct buf out;
};

/* All three shells read '\'' as a quote. They differ on backslashes, so there are none. */
static void append_word(struct script *script, const char *dashes, const char *word,
                        const char *description)
{
    struct buf *out = &script->out;
    buf_printf(out, " \\\n      '%s%s", dashes, word);
    if (script->shell->separator != '\0') {
        buf_append_byte(out, script->shell->separator);
        for (const char *at = description; *at != '\0'; at++) {
            if (*at == '\'')
                buf_append(out, SPAN("'\\''"));
            else
                buf_append(out, *at == '\n' || *at == '\\' ? SPAN(" ") : (struct span){at, 1});
        }
    }
    buf_append_byte(out, '\'');
}

static void append_case(const char *path, const struct command *command, void *context)
{
    struct script *script = context;
    buf_printf(&script->out, "%s%s%s", script->shell->open_case, path, script->shell->close_case);
    for (const struct command *const *each = command->subcommands; each && *each; each++)
        append_word(script, "", (*each)->name, (*each)->summary);
    for (const struct flag *const *flag = command->flags; flag && *flag; flag++)
        append_word(script, "--", (*flag)->name, (*flag)->help);
    append_word(script, "--", "help", "Print the help");
    buf_append(&script->out, span_of(script->shell->end_case));
}

static enum status run(const struct call *call)
{
    for (size_t i = 0; i < COUNT_OF(shells); i++) {
        if (strcmp(shells[i].name, cli_operand(call, 0)) != 0)
            continue;
        struct script script = {.shell = &shells[i]};
        buf_append(&script.out, span_of(shells[i].head));
        cli_visit(&postern_command, append_case, &script);
        buf_append(&script.out, span_of(shells[i].tail));
        cli_print_line(&script.out);
        return STATUS_DONE;
    }
    return cli_misuse(call, "the shell is bash, zsh or fish, not %s", cli_operand(call, 0));
}

const struct command completions_command = {
    .name = "completions",
    .summary = "Print completions for bash, zsh or fish",
    .details = "  source <(postern completions bash)\n",
    .operands = OPERANDS("SHELL"),
    .run = run,
};
