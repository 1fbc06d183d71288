//! `hpprof report`: the summary, and one view of the job.

use std::io::IsTerminal;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use hpprof_model::Job;
use hpprof_report::diagnosis::Diagnosis;
use hpprof_report::html::{self, Tab};
use hpprof_report::output::{self, Answer, Tone};
use hpprof_report::views::balance::{self, Compared};
use hpprof_report::views::options::ViewOptions;
use hpprof_report::views::summary::{Summary, why_empty};
use hpprof_report::views::{
    bottom_up, causes, flat, lines, modules, mpi, overview, peers, programs, top_down,
};
use hpprof_report::views::{io, memory};

use crate::destination::Destination;
use crate::input::Input;
use crate::view_options::ViewArguments;
use crate::{Build, terminal};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
enum View {
    /// Efficiency, findings, the hot path and the top functions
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
    /// Time by library
    #[value(aliases = ["module", "libraries"])]
    Modules,
    /// MPI functions, and the lines that call them
    Mpi,
    /// Messages and bytes between each pair of ranks, after hprun -e MPI
    Peers,
    /// The code that keeps others waiting; for MPI it needs hprun -t
    #[value(alias = "cause")]
    Causes,
    /// Who holds the memory, by function, line and rank; needs hprun -e MEMORY
    Memory,
    /// Files with their bytes, calls and time, and the lines behind them; needs hprun -e IO
    #[value(alias = "i/o")]
    Io,
    /// Which ranks lag, and in which functions
    Ranks,
    /// Which threads lag, and in which functions
    Threads,
}

impl View {
    /// The event without which it has nothing to show.
    fn counted_event(self) -> Option<&'static str> {
        match self {
            Self::Memory => Some("MEMORY"),
            Self::Io => Some("IO"),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Csv,
    Json,
    /// One page, which opens offline
    Html,
}

impl Format {
    /// That of the answer, or `None` for a page.
    pub fn choose(asked: Option<Self>, output: &Destination) -> Result<Option<output::Format>> {
        Ok(
            match output.format(asked, |name| Self::from_str(name, true).ok()) {
                Self::Text => Some(output::Format::Text),
                Self::Csv => Some(output::Format::Csv),
                Self::Json => Some(output::Format::Json),
                Self::Html => {
                    ensure!(
                        output.file().is_some() || !std::io::stdout().is_terminal(),
                        "the page is for a browser, not a terminal; add -o report.html"
                    );
                    None
                }
            },
        )
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The question to answer
    #[arg(short, long, ignore_case = true, default_value = "summary")]
    view: View,

    /// The format to write [default: as -o's name ends, otherwise text]
    #[arg(short, long, ignore_case = true)]
    format: Option<Format>,

    /// With --view ranks, threads, memory or io: one row for each rank, thread or file
    #[arg(long)]
    each: bool,

    /// With --format html: leave the text of source files out of the page
    #[arg(long)]
    no_source: bool,

    #[command(flatten)]
    output: Destination,

    #[command(flatten)]
    options: ViewArguments,

    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: &Arguments, build: Build) -> Result<()> {
    ensure!(
        !arguments.each
            || matches!(
                arguments.view,
                View::Ranks | View::Threads | View::Memory | View::Io
            ),
        "--each lists ranks, threads or files; add --view ranks, threads, memory or io"
    );
    let Some(format) = Format::choose(arguments.format, &arguments.output)? else {
        return write_page(arguments, build);
    };
    let mut job = arguments.input.open_for(format, build)?;
    // Only those who run together can be compared, or wait for each other.
    if matches!(arguments.view, View::Ranks | View::Threads | View::Causes)
        && let Some(largest) = job.programs.iter().max_by_key(|program| program.cpu_ns)
    {
        terminal::say(&format!(
            "this is the largest of {} programs or launches; --program N chooses another",
            job.programs.len()
        ));
        job = job.only_program(largest)?;
    }
    let options = arguments.options.get(format == output::Format::Text);
    options.check(&[&job])?;
    arguments
        .output
        .answer(&answer(&job, arguments, &options, format)?, format)
}

fn write_page(arguments: &Arguments, build: Build) -> Result<()> {
    let mut job = arguments.input.open_for(output::Format::Text, build)?;
    if let Some(event) = arguments.view.counted_event() {
        job.choose_counted(event)?;
    }
    let options = arguments.options.get(false);
    options.check(&[&job])?;
    let opening = match arguments.view {
        View::Summary | View::Modules | View::Mpi | View::Causes => Tab::Flame,
        View::Memory | View::Io => Tab::Flame,
        View::Peers => Tab::Messages,
        View::Flat => Tab::Flat,
        View::TopDown => Tab::TopDown,
        View::BottomUp => Tab::BottomUp,
        View::Lines => Tab::Source,
        View::Ranks => Tab::Ranks,
        View::Threads => Tab::Threads,
    };
    let page = html::report(&job, &options, opening, !arguments.no_source)?;
    arguments
        .output
        .write(|out| Ok(out.write_all(page.as_bytes())?))
}

fn answer(
    job: &Job,
    arguments: &Arguments,
    options: &ViewOptions,
    format: output::Format,
) -> Result<Answer> {
    let mut answer = Answer::default();
    answer.fact("view", arguments.view);
    let mut summary = Summary::of(job);
    if arguments.view == View::Summary || format == output::Format::Json {
        summary.diagnosis = Some(Diagnosis::quick(job)?);
    }
    summary.write(&mut answer);
    if summary.is_empty() && options.is_text && arguments.view.counted_event().is_none() {
        answer.say(Tone::Plain, why_empty(job));
        return Ok(answer);
    }
    if arguments.view == View::Summary && options.is_text {
        let headlines = [memory::headline(job, options)?, io::headline(job)?];
        (headlines.into_iter().flatten()).for_each(|text| answer.say(Tone::Plain, text));
    }
    match arguments.view {
        View::Summary if !job.programs.is_empty() => {
            programs::answer(job, options, &arguments.output.screen(), &mut answer)?
        }
        View::Summary => overview::answer(
            job,
            &summary,
            options,
            &arguments.output.screen(),
            &mut answer,
        ),
        View::Flat => flat::answer(job, options, &mut answer),
        View::TopDown => top_down::answer(job, options, &mut answer),
        View::BottomUp => bottom_up::answer(job, options, &mut answer),
        View::Lines => lines::answer(job, options, &mut answer),
        View::Modules => modules::answer(job, options, &mut answer),
        View::Causes => causes::answer(job, options, &mut answer)?,
        View::Memory => memory::answer(job, options, arguments.each, &mut answer)?,
        View::Io => io::answer(job, options, arguments.each, &mut answer)?,
        View::Mpi => mpi::with_messages(job, options, &mut answer)?,
        View::Peers => peers::answer(job, options, &mut answer)?,
        View::Ranks => balance::answer(job, options, Compared::Ranks, arguments.each, &mut answer)?,
        View::Threads => {
            balance::answer(job, options, Compared::Threads, arguments.each, &mut answer)?
        }
    }
    Ok(answer)
}
