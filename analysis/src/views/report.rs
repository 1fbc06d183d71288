//! `hpprof report`: the summary, and one view of the job.

use std::io::IsTerminal;

use anyhow::{Result, ensure};

use super::balance::{self, Compared};
use super::options::ViewOptions;
use super::summary::Summary;
use super::{bottom_up, flat, lines, mpi, overview, top_down};
use crate::cli::Input;
use crate::html::{self, Tab};
use crate::model::Job;
use crate::output::{self, Answer, Destination, Screen, Tone};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
enum View {
    /// Where does the time go? The hot path and the top functions
    Summary,
    /// Each function once
    Flat,
    /// The call tree, with inlined calls and loops
    #[value(aliases = ["topdown", "top_down", "tree"])]
    TopDown,
    /// Each function with its callers
    #[value(aliases = ["bottomup", "bottom_up", "callers"])]
    BottomUp,
    /// Source lines
    Lines,
    /// MPI functions, and the lines that call them
    Mpi,
    /// Which ranks lag, and in which functions
    Ranks,
    /// Which threads lag, and in which functions
    Threads,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Csv,
    Json,
    /// One page with every view, which opens offline
    Html,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The question to answer
    #[arg(short, long, ignore_case = true, default_value = "summary")]
    view: View,

    /// The format to write [default: as -o's name ends, otherwise text]
    #[arg(short, long, ignore_case = true)]
    format: Option<Format>,

    /// With --view ranks or threads: one row for each of them
    #[arg(long)]
    each: bool,

    /// With --format html: leave the text of source files out of the page
    #[arg(long)]
    no_source: bool,

    #[command(flatten)]
    output: Destination,

    #[command(flatten)]
    options: ViewOptions,

    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    ensure!(
        !arguments.each || matches!(arguments.view, View::Ranks | View::Threads),
        "--each lists ranks or threads; add --view ranks or --view threads"
    );
    let format = match arguments.output.format(arguments.format) {
        Format::Text => output::Format::Text,
        Format::Csv => output::Format::Csv,
        Format::Json => output::Format::Json,
        Format::Html => return write_page(arguments),
    };
    let job = arguments.input.open_for(format)?;
    let options = ViewOptions {
        is_text: format == output::Format::Text,
        ..arguments.options.clone()
    };
    options.check(&[&job])?;
    answer(&job, arguments, &options)?.write(format, &arguments.output)
}

fn write_page(arguments: &Arguments) -> Result<()> {
    ensure!(
        arguments.output.file().is_some() || !std::io::stdout().is_terminal(),
        "the page is for a browser, not a terminal; add -o report.html"
    );
    let job = arguments.input.open_for(output::Format::Text)?;
    arguments.options.check(&[&job])?;
    let opening = match arguments.view {
        View::Summary | View::Mpi => Tab::Flame,
        View::Flat => Tab::Flat,
        View::TopDown => Tab::TopDown,
        View::BottomUp => Tab::BottomUp,
        View::Lines => Tab::Source,
        View::Ranks => Tab::Ranks,
        View::Threads => Tab::Threads,
    };
    let page = html::report(&job, &arguments.options, opening, !arguments.no_source)?;
    arguments
        .output
        .write(|out| Ok(out.write_all(page.as_bytes())?))
}

fn answer(job: &Job, arguments: &Arguments, options: &ViewOptions) -> Result<Answer> {
    let mut answer = Answer::default();
    answer.fact("view", arguments.view);
    let summary = Summary::of(job);
    summary.write(&mut answer);
    if summary.is_empty() && options.is_text {
        answer.say(Tone::Plain, why_empty(job));
        return Ok(answer);
    }
    match arguments.view {
        View::Summary => {
            overview::answer(job, options, &Screen::of(&arguments.output), &mut answer)?
        }
        View::Flat => flat::answer(job, options, &mut answer),
        View::TopDown => top_down::answer(job, options, &mut answer),
        View::BottomUp => bottom_up::answer(job, options, &mut answer),
        View::Lines => lines::answer(job, options, &mut answer),
        View::Mpi => mpi::answer(job, options, &mut answer),
        View::Ranks => balance::answer(job, options, Compared::Ranks, arguments.each, &mut answer)?,
        View::Threads => {
            balance::answer(job, options, Compared::Threads, arguments.each, &mut answer)?
        }
    }
    Ok(answer)
}

pub fn why_empty(job: &Job) -> String {
    if !job.narrowed_by.is_empty() {
        "There are no samples in this part of the job.".to_owned()
    } else if job.metrics.is_empty() {
        "There are no samples: the program was not measured.".to_owned()
    } else if job.totals.samples.iter().any(|&count| count > 0) {
        format!(
            "There are no samples of {}; choose another event with --event.",
            job.measure.name
        )
    } else {
        "There are no samples: the program ended before the first was due, or hardly ran on a CPU."
            .to_owned()
    }
}
