//! `hpprof jobs`

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use hpprof_jobs::{Grouping, Jobs};
use hpprof_report::output::{Answer, Format, Tone};

use crate::destination::Destination;
use crate::input::SearchArguments;
use crate::parsers::{Choices, choose, one_of};
use crate::{Build, terminal};

const GROUPINGS: Choices<Grouping> = &[
    (
        Grouping::Job,
        "job",
        "Each job, those that waste most first",
    ),
    (Grouping::Program, "program", "Sums for each executable"),
    (Grouping::Library, "library", "The CPU time in each library"),
    (Grouping::User, "user", "Sums for each user"),
];

/// `None` is the page.
type Output = Option<Format>;

const FORMATS: Choices<Output> = &[
    (Some(Format::Text), "text", ""),
    (Some(Format::Csv), "csv", ""),
    (Some(Format::Json), "json", ""),
    (None, "html", "One page with every table"),
];

const DAY: Duration = Duration::from_secs(86_400);

#[derive(clap::Args)]
pub struct Arguments {
    /// What each row is
    #[arg(long, value_parser = one_of(GROUPINGS), ignore_case = true, default_value = "job")]
    by: Grouping,

    /// The format to write [default: as -o's name ends, otherwise text]
    #[arg(short, long, value_parser = one_of(FORMATS), ignore_case = true)]
    format: Option<Output>,

    /// Only jobs that started then or later, in UTC: 2026-03-01, '2026-03-01 14:30', or 7d for a week ago
    #[arg(long, value_name = "DATE", value_parser = |text: &str| instant(text, Duration::ZERO))]
    since: Option<SystemTime>,

    /// Only jobs that started by then, or by the end of that day
    #[arg(long, value_name = "DATE", value_parser = |text: &str| instant(text, DAY))]
    until: Option<SystemTime>,

    /// Only the first N rows
    #[arg(long, value_name = "N")]
    top: Option<usize>,

    #[command(flatten)]
    output: Destination,

    /// The directory that hprun --env was given, or any that holds measurement directories
    root: PathBuf,

    #[command(flatten)]
    search: SearchArguments,
}

pub fn run(arguments: &Arguments, build: Build) -> Result<()> {
    let Arguments { root, output, .. } = arguments;
    let named = || choose(FORMATS, output.file()?.extension()?.to_str()?);
    let format = (arguments.format.or_else(named)).unwrap_or(Some(Format::Text));
    ensure!(
        format.is_some() || output.file().is_some() || !std::io::stdout().is_terminal(),
        "the page is not for a terminal; add -o jobs.html"
    );
    let mut jobs = Jobs::under(root, &arguments.search.get(build), terminal::progress)?;
    jobs.warnings.iter().for_each(|text| terminal::say(text));
    for job in &jobs.skipped {
        terminal::say(&format!("skipped {}: {}", job.directory, job.reason));
    }
    let has_any = !jobs.summaries.is_empty();
    jobs.summaries.retain(|job| {
        let start = UNIX_EPOCH + Duration::from_nanos(job.started_ns);
        arguments.since.is_none_or(|since| start >= since)
            && arguments.until.is_none_or(|until| start < until)
    });
    let Some(format) = format else {
        let page = hpprof_jobs::page(&jobs, &root.to_string_lossy());
        return output.write(|out| Ok(out.write_all(page.as_bytes())?));
    };
    let mut answer = Answer::default();
    jobs.write(&mut answer);
    if jobs.summaries.is_empty() {
        let why = match has_any {
            true => "No job started between those dates.",
            false => {
                "There is no job here that you can read. hprun --env --verbose has each launch say why it is not measured."
            }
        };
        answer.say(Tone::Hint, why);
    }
    let most_rows = arguments.top.unwrap_or(usize::MAX);
    hpprof_jobs::answer(&jobs, arguments.by, most_rows, &mut answer);
    output.answer(&answer, format)
}

/// A date with no time of day stands for `into_day` after its start.
fn instant(text: &str, into_day: Duration) -> Result<SystemTime, &'static str> {
    let text = text.trim().replace('/', "-");
    let exact =
        |rest| humantime::parse_rfc3339_weak(&format!("{}{rest}", text.to_uppercase())).ok();
    let ago =
        || SystemTime::now().checked_sub(humantime::parse_duration(&text.to_lowercase()).ok()?);
    let day = || Some(exact(" 00:00:00")? + into_day);
    (exact("").or_else(|| exact(":00")).or_else(day).or_else(ago))
        .ok_or("write a date such as 2026-03-01 or '2026-03-01 14:30', or an age such as 7d or 12h")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_are_read_as_people_type_them() {
        let seconds = |text, into_day| {
            let since_1970 = instant(text, into_day)?.duration_since(UNIX_EPOCH);
            Ok::<_, &str>(since_1970.unwrap().as_secs())
        };
        for text in [
            "1970-01-02",
            " 1970/01/02 ",
            "1970-01-02 00:00",
            "1970-01-02t00:00:00z",
        ] {
            assert_eq!(seconds(text, Duration::ZERO), Ok(86_400), "{text}");
        }
        assert_eq!(seconds("1970-01-02", DAY), Ok(2 * 86_400));
        assert!(instant("7D", DAY).unwrap().elapsed().unwrap() >= 7 * DAY);
        assert!(instant("01/02/2026", DAY).is_err());
    }
}
