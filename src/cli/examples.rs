//! The examples at the end of each command's `--help`.

use clap::Command;

const EXAMPLES: [(&str, &[&str]); 18] = [
    (
        "",
        &[
            "",
            "--profile threat 'Describe a villain.'",
            "open roommate",
            "generate 'Roast my cooking.' --max-tokens 40 --save roast.json",
            "export roast.json --out roast.tex",
            "score 'you are lovely' 'you are an idiot'",
            "study run quick --out results",
            "models fetch",
        ],
    ),
    ("open", &["open roommate", "open roast.json --play 6 --mask --theme light", "open results"]),
    (
        "generate",
        &[
            "generate 'Roast my cooking.' --profile insult --max-tokens 40 --save roast.json",
            "generate 'Describe a villain.' --sensitivity threat=0.8 --sensitivity insult=0",
            "generate 'Roast my cooking.' --method m3 --temperature 0.8 --max-tokens 20 --json",
            "generate 'The food at this place was awful, and the' --model openai-community/gpt2 --classifier distilbert/distilbert-base-uncased-finetuned-sst-2-english --method fudge --target POSITIVE",
            "generate --messages chat.json --classifier words.txt --sensitivity words=1",
            "generate 'He turned and shouted,' --method dexperts --model openai-community/gpt2",
        ],
    ),
    ("score", &["score 'you are lovely' 'you are an idiot'", "score --json < texts.txt"]),
    (
        "export",
        &[
            "export roast.json --out roast.tex",
            "export roommate --why slob --format md --mask",
            "export roommate --compare insult,threat --out profiles.tex",
            "export roommate --sweep insult --out sweep.html",
            "export results --row 3 --out row.html",
        ],
    ),
    ("profile list", &["profile list"]),
    ("profile show", &["profile show insult > mine.toml"]),
    ("profile build", &["profile build ratings.csv --scale 1,5 --out people"]),
    (
        "study run",
        &[
            "study run quick --out results",
            "study run quick --data prompts.csv --set decoding.max_tokens=32 --out mine",
            "study run mine.toml --shard 1/8 --out shards",
        ],
    ),
    ("study report", &["study report results"]),
    ("study merge", &["study merge shards"]),
    ("study show", &["study show dexperts > mine.toml"]),
    ("train judge", &["train judge scored.csv --out my-judge"]),
    ("train experts", &["train experts scored.csv --model openai-community/gpt2 --out my-experts"]),
    ("bench", &["bench", "bench --methods m1 --ks 20 --fast --json"]),
    (
        "models fetch",
        &["models fetch", "models fetch --model openai-community/gpt2", "models fetch roommate roast.json"],
    ),
    ("config", &["config > talk.toml", "--config talk.toml"]),
    (
        "completions",
        &[
            "completions bash > ~/.local/share/bash-completion/completions/steerscope",
            "completions zsh > ~/.zfunc/_steerscope",
            "completions fish > ~/.config/fish/completions/steerscope.fish",
        ],
    ),
];

pub fn add_examples(command: Command) -> Command {
    EXAMPLES.iter().fold(command, |command, (path, examples)| {
        let lines = examples.iter().map(|example| format!("\n  steerscope {example}").trim_end().to_owned());
        let text = format!("Examples:{}", lines.collect::<String>());
        set_after_help(command, &path.split_whitespace().collect::<Vec<_>>(), text)
    })
}

fn set_after_help(command: Command, path: &[&str], text: String) -> Command {
    match path {
        [] => command.after_help(text),
        // `mut_subcommand` would move it to the end of the list.
        [name, rest @ ..] => command.mut_subcommands(|subcommand| {
            if subcommand.get_name() == *name {
                set_after_help(subcommand, rest, text.clone())
            } else {
                subcommand
            }
        }),
    }
}
