//! Rewrites hpcrun's options into ours. Several have one dash and more than one letter, which clap
//! would take for a cluster of short options.

use std::ffi::OsStr;

use clap::{Arg, Command};

enum Meaning {
    Same(&'static str),
    /// It works around something that `hprun` does not do, or asks for what it always does.
    Needless,
    NeedlessWithValue,
    Refused(&'static str),
}

fn meaning(option: &str) -> Option<Meaning> {
    use Meaning::*;
    Some(match option {
        "-ds" => Same("--delay-sampling"),
        "-fp" => Same("--process-fraction"),
        "-olr" => Same("--local-ranks"),
        "-tt" | "--ttrace" => Same("--trace"),
        "-md" | "--monitor-debug" | "-ad" | "--audit-debug" => Same("--verbose"),
        "-help" => Same("--help"),
        "-version" => Same("--version"),
        "-r" | "--retain-recursion" => Needless,
        "--disable-auditor" | "--enable-auditor" | "--disable-auditor-got-rewriting" => Needless,
        "--namespace-single" | "--namespace-multiple" => Needless,
        "--disable-gprof" | "--fnbounds-eager-shutdown" => Needless,
        "-m" | "--merge-threads" | "-ck" | "--control-knob" => NeedlessWithValue,
        "-dd" | "--dynamic-debug" | "-fnb" | "--fnbounds" => NeedlessWithValue,
        "-ms" | "--memsize" | "-lm" | "--low-memsize" => NeedlessWithValue,
        "-mp" | "--memleak-prob" => NeedlessWithValue,
        "-nu" | "--no-unwind" | "-a" | "--attribution" => Refused(
            "hprun always records native call paths; leave it out, and for a flat profile use \
             hpprof report --view flat",
        ),
        "--omp-serial-only" => Refused("hprun samples every thread; leave it out"),
        "--rocprofiler-path" => Refused("hprun does not measure GPUs; leave it out"),
        _ => return None,
    })
}

/// The program's own arguments are left alone.
pub fn translate<'a>(
    command: &Command,
    mut words: impl Iterator<Item = &'a OsStr>,
) -> Result<Vec<&'a OsStr>, String> {
    let mut translated = Vec::from_iter(words.next());
    while let Some(mut word) = words.next() {
        let text = word.to_string_lossy();
        if text == "--" || !text.starts_with('-') {
            translated.push(word);
            break;
        }
        let name = match text.split_once('=') {
            Some((name, _)) if name.starts_with("--") => name,
            _ => &text,
        };
        match meaning(name) {
            None => {}
            Some(Meaning::Same(ours)) => word = OsStr::new(ours),
            Some(Meaning::Needless) => continue,
            Some(Meaning::NeedlessWithValue) => {
                if name == text && words.next().is_none() {
                    return Err(format!("{name} needs a value"));
                }
                continue;
            }
            Some(Meaning::Refused(why)) => return Err(format!("{name} is not supported: {why}")),
        }
        translated.push(word);
        if takes_next_word(command, &word.to_string_lossy()) {
            translated.extend(words.next());
        }
    }
    translated.extend(words);
    Ok(translated)
}

fn takes_next_word(command: &Command, option: &str) -> bool {
    let with_values = || {
        let has_value =
            |arg: &&Arg| arg.get_action().takes_values() && !arg.is_require_equals_set();
        command.get_arguments().filter(has_value)
    };
    match option.strip_prefix("--") {
        Some(long) => with_values().any(|arg| {
            arg.get_long() == Some(long)
                || arg.get_all_aliases().is_some_and(|all| all.contains(&long))
        }),
        // In a cluster, the first letter that has a value takes the rest of the word, if any.
        None => option
            .find(|letter| with_values().any(|arg| arg.get_short() == Some(letter)))
            .is_some_and(|index| index == option.len() - 1),
    }
}
