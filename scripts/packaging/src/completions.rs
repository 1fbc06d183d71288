//! Shell completions, made from a command line's definition.

use clap::Command;
use clap_complete::Shell;

/// Each script, and where its shell looks for it under `share`.
pub fn scripts(command: &Command) -> [(String, Vec<u8>); 3] {
    let name = command.get_name();
    let generate = |shell| {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command.clone(), name, &mut script);
        script
    };
    [
        (Shell::Bash, format!("bash-completion/completions/{name}")),
        (
            Shell::Fish,
            format!("fish/vendor_completions.d/{name}.fish"),
        ),
        (Shell::Zsh, format!("zsh/site-functions/_{name}")),
    ]
    .map(|(shell, file)| (file, generate(shell)))
}
