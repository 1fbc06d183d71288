//! `hpprof diff`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use hpprof_model::{Job, Selection};
use hpprof_report::html;
use hpprof_report::output::Format;
use hpprof_report::views::diff::{self, By, Scaling};
use rayon::prelude::*;

use crate::Build;
use crate::destination::Destination;
use crate::input::Reading;
use crate::parsers::{Choices, one_of};
use crate::report;
use crate::view_options::ViewArguments;

const SCALINGS: Choices<Scaling> = &[
    (
        Scaling::Strong,
        "strong",
        "The same problem: the sum over ranks should stay the same",
    ),
    (
        Scaling::Weak,
        "weak",
        "The same problem for each rank: the mean over ranks should stay the same",
    ),
    (
        Scaling::None,
        "none",
        "Compare the sums, and say nothing of scaling",
    ),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum View {
    /// The functions, and the call paths that changed beyond noise
    Summary,
    /// By function
    Flat,
    /// By call path
    #[value(aliases = ["topdown", "top_down", "tree", "paths"])]
    TopDown,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The earlier or smaller run
    #[arg(value_name = "A")]
    before: PathBuf,

    /// The later or larger run
    #[arg(value_name = "B")]
    after: PathBuf,

    /// Further runs, for a table of speed-up and efficiency
    #[arg(value_name = "C")]
    others: Vec<PathBuf>,

    /// What to compare by
    #[arg(short, long, ignore_case = true, default_value = "summary")]
    view: View,

    /// The format to write [default: as -o's name ends, otherwise text]
    #[arg(short, long, ignore_case = true)]
    format: Option<report::Format>,

    /// What to expect of more ranks or threads [default: judged by the work done, if their numbers differ]
    #[arg(long, value_name = "KIND", ignore_case = true, value_parser = one_of(SCALINGS))]
    scaling: Option<Scaling>,

    #[command(flatten)]
    output: Destination,

    #[command(flatten)]
    options: ViewArguments,

    #[command(flatten)]
    reading: Reading,
}

pub fn run(arguments: &Arguments, build: Build) -> Result<()> {
    let format = report::Format::choose(arguments.format, &arguments.output)?;
    let (is_page, format) = (format.is_none(), format.unwrap_or_default());
    ensure!(
        arguments.others.is_empty() || !is_page,
        "the page compares two runs; name only two, or choose another format"
    );
    ensure!(
        arguments.others.is_empty() || arguments.view == View::Summary,
        "--view compares the functions of two runs; name only two, or leave it out"
    );
    let mut paths = vec![&arguments.before, &arguments.after];
    paths.extend(&arguments.others);
    let open = |path: &&PathBuf| arguments.reading.open_for(path, format, build);
    let opened: Vec<Result<Job>> = paths.par_iter().map(open).collect();
    let mut jobs = opened.into_iter().collect::<Result<Vec<_>>>()?;
    let event = jobs[0].measure.name.clone();
    for job in jobs.iter_mut().filter(|job| job.measure.name != event) {
        let same_event = Selection {
            event: Some(event.clone()),
            daemons: true,
            ..Selection::default()
        };
        ensure!(
            job.select(&same_event).is_ok(),
            "A measured {event} and {} measured {}; name an event that both have with --event, or measure both alike",
            job.path.display(),
            job.measure.name
        );
    }
    let [before, after] = &jobs[..] else {
        let answer = diff::series::answer(&jobs, arguments.scaling)?;
        return arguments.output.answer(&answer, format);
    };
    let jobs = [before, after];
    let options = &arguments.options.get(format == Format::Text && !is_page);
    options.check(&jobs)?;
    if is_page {
        let page = html::comparison(jobs, arguments.scaling, options)?;
        return (arguments.output).write(|out| Ok(out.write_all(page.as_bytes())?));
    }
    let by = match arguments.view {
        View::Summary => By::Both,
        View::Flat => By::Function,
        View::TopDown => By::Path,
    };
    arguments
        .output
        .answer(&diff::answer(jobs, by, arguments.scaling, options)?, format)
}
