//! Values of options, as people type them.

use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use hprun_settings::RankList;

/// The values of a library's enum, each with its name and its help.
pub type Choices<T> = &'static [(T, &'static str, &'static str)];

pub fn choose<T: Copy>(choices: Choices<T>, typed: &str) -> Option<T> {
    let found = choices
        .iter()
        .find(|(_, name, _)| name.eq_ignore_ascii_case(typed));
    found.map(|choice| choice.0)
}

pub fn one_of<T: Copy + Send + Sync>(choices: Choices<T>) -> impl TypedValueParser<Value = T> {
    let values = choices.iter().map(|&(_, name, help)| match help {
        "" => PossibleValue::new(name),
        _ => PossibleValue::new(name).help(help),
    });
    PossibleValuesParser::new(values)
        .map(|typed| choose(choices, &typed).expect("clap has checked it"))
}

pub fn number_list(text: &str) -> Result<String, String> {
    RankList::parse(text)
        .map(|list| list.to_string())
        .map_err(|error| error.to_string())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_lowercase();
    let parsed = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text).ok(),
    };
    parsed.ok_or_else(|| {
        "write a time after the job's start, such as 2.5 (seconds), 300ms or 1m30s".to_owned()
    })
}
