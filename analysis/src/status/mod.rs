//! `hpprof status`: where each process of a job is now, and whether it is getting anywhere.
//!
//! A [`survey`] reads the profiles and looks at this host's processes from [`outside`]. Each stack
//! is reduced to a [`position`], and nodes [`exchange`] what they saw. Then every process gets a
//! [`verdict`], and those at one position form [`groups`].

mod advice;
mod blame;
mod conclusion;
mod exchange;
mod groups;
mod json;
mod merged;
mod outside;
mod position;
pub mod resume;
mod sighting;
mod survey;
mod text;
mod verdict;
mod view;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hprun_profile::Phase;
use hprun_settings::RankList;

use crate::cli::only_path;
use crate::model::{State, number_list};
use crate::output::{Destination, Screen, terminal};
use crate::symbols::SearchPaths;
use blame::Blame;
use exchange::Part;
use groups::Picture;
use survey::{Scope, Survey};
use view::ProcessView;

const SECOND: u64 = 1_000_000_000;
/// A thread that has been in one place for less is moving.
const LEAST_STAY_NS: u64 = SECOND / 2;

#[derive(clap::Args)]
pub struct Arguments {
    /// The measurement folder, or a merged file
    #[arg(value_name = "DIR", required = true)]
    paths: Vec<PathBuf>,

    /// Print JSON; with --watch, one line for each look
    #[arg(long)]
    json: bool,

    /// Show every thread, and not only the one that speaks for each process
    #[arg(long)]
    threads: bool,

    /// Look again at this interval until the job has ended
    #[arg(long, short, value_name = "SECONDS", num_args = 0..=1, require_equals = true,
          default_missing_value = "2", value_parser = interval)]
    watch: Option<Duration>,

    /// Stop a thread for a moment, with ptrace, if its stack cannot be read exactly otherwise
    ///
    /// A stop makes some calls, such as epoll_wait, return EINTR.
    #[arg(long)]
    stop: bool,

    /// List every process, group and frame, however many
    #[arg(long)]
    all: bool,

    /// Only these ranks and their descendants, such as 0,5,8-11
    #[arg(long, alias = "rank", value_name = "LIST", value_parser = number_list)]
    ranks: Option<String>,

    /// Check that this event was measured; places come from the samples of all events
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,

    /// Of several jobs in one folder, show this one, counting from 1 [default: the latest]
    #[arg(long, value_name = "N")]
    job: Option<usize>,

    #[command(flatten)]
    destination: Destination,

    #[command(flatten)]
    search: SearchPaths,
}

fn interval(text: &str) -> Result<Duration, String> {
    (crate::model::duration(text).ok())
        .filter(|interval| !interval.is_zero())
        .ok_or_else(|| "write a time between looks, such as 5 (seconds) or 500ms".to_owned())
}

fn rank_list(text: &Option<String>) -> Option<RankList<'_>> {
    RankList::parse(text.as_deref()?).ok()
}

/// One look at a job, ready to be shown.
struct Status<'a> {
    arguments: &'a Arguments,
    survey: &'a Survey,
    picture: Picture<'a>,
    blame: Blame,
    now_ns: u64,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let is_interval = |path: &&PathBuf| !path.exists() && interval(&path.to_string_lossy()).is_ok();
    if arguments.watch.is_some()
        && let Some(seconds) = arguments.paths.iter().find(is_interval)
    {
        bail!("write --watch={}, with the equals sign", seconds.display());
    }
    let part = Part::of_this_process();
    let mut survey = look(arguments, part)?;
    let mut watch = |show: &mut dyn FnMut(&Survey) -> Result<()>| loop {
        show(&survey)?;
        match arguments.watch {
            Some(interval) if !survey.processes.iter().all(ProcessView::has_ended) => {
                std::thread::sleep(interval);
                survey = look(arguments, part)?;
            }
            _ => return Ok(()),
        }
    };
    match part {
        Part::Scout => watch(&mut |_| Ok(())),
        Part::Alone | Part::Reporter { .. } => (arguments.destination)
            .write(|out| watch(&mut |survey| Status::of(arguments, survey).write(out))),
    }
}

fn look(arguments: &Arguments, part: Part) -> Result<Survey> {
    let scope = Scope {
        job: arguments.job,
        ranks: rank_list(&arguments.ranks),
        only_this_node: part == Part::Scout,
        may_stop: arguments.stop,
        search: &arguments.search,
    };
    let path = only_path(&arguments.paths)?;
    if crate::merge::is_merged_file(path) {
        ensure!(
            arguments.watch.is_none(),
            "{} is a merged file, which never changes; to --watch, give the job's folder",
            path.display()
        );
        let survey = merged::survey(path, &scope)?;
        return check_selection(arguments, &survey).map(|()| survey);
    }
    let mut survey = Survey::of(path, &scope)?;
    if part != Part::Scout {
        check_selection(arguments, &survey)?;
    }
    let here = survey::this_node();
    exchange::read_notes(&mut survey, |node| node == here);
    let is_live_here = survey
        .processes
        .iter()
        .any(|it| it.state() == State::Running);
    match part {
        // Whoever cannot write to the folder still gets an answer.
        Part::Alone => drop(is_live_here.then(|| exchange::leave_note(&survey))),
        Part::Scout => {
            exchange::leave_note(&survey).with_context(|| {
                format!("cannot tell the other nodes through {}", path.display())
            })?;
        }
        Part::Reporter { copies } => match exchange::leave_note(&survey) {
            Ok(written) => exchange::await_notes(&survey, written, copies),
            Err(error) => terminal::say(&format!("cannot write in {}: {error}", path.display())),
        },
    }
    exchange::read_notes(&mut survey, |node| node != here);
    Ok(survey)
}

fn check_selection(arguments: &Arguments, survey: &Survey) -> Result<()> {
    if let Some(ranks) = &arguments.ranks {
        ensure!(
            !survey.processes.is_empty(),
            "--ranks {ranks}: none of these has a profile; leave it out to see which have"
        );
    }
    if let Some(event) = &arguments.event {
        let name = event.split('@').next().unwrap_or(event).trim();
        let is_it = |measured: &String| measured.eq_ignore_ascii_case(name);
        ensure!(
            survey.events.is_empty() || survey.events.iter().any(is_it),
            "--event {event}: this profile has only {}; status needs no --event",
            survey.events.join(", ")
        );
    }
    Ok(())
}

impl<'a> Status<'a> {
    fn of(arguments: &'a Arguments, survey: &'a Survey) -> Self {
        let now_ns = survey.looked_ns;
        Self {
            arguments,
            survey,
            picture: Picture::of(&survey.processes, now_ns),
            blame: Blame::of(&survey.processes, now_ns),
            now_ns,
        }
    }

    /// Every process, those of the smallest groups first.
    fn processes(&self) -> impl Iterator<Item = &'a ProcessView> {
        let groups = self.picture.groups.iter().chain(&self.picture.helpers);
        let members = groups.flat_map(|group| &group.members);
        (members.map(|member| member.process)).chain(self.picture.bygones.iter().copied())
    }

    fn wants(&self, rank: u32) -> bool {
        rank_list(&self.arguments.ranks).is_none_or(|list| list.contains(rank))
    }

    fn conclusion(&self) -> Option<String> {
        self.picture.conclusion(self.arguments.ranks.is_none())
    }

    fn write(&self, out: &mut dyn Write) -> Result<()> {
        if self.arguments.json {
            json::write(self, out)?;
            return Ok(out.flush()?);
        }
        let screen = Screen::of(&self.arguments.destination);
        let is_watching = self.arguments.watch.is_some();
        let refreshes = is_watching && screen.height.is_some();
        if refreshes {
            write!(out, "\x1b[H\x1b[2J")?;
        }
        for line in text::answer(self).lines(&screen) {
            writeln!(out, "{line}")?;
        }
        if is_watching && !refreshes {
            writeln!(out)?;
        }
        Ok(out.flush()?)
    }
}

fn phase_name(process: &ProcessView) -> &'static str {
    match (process.state(), process.about.phase()) {
        (State::Exited(_), _) | (_, Phase::Exited) => "exited",
        (State::Dead | State::Unmeasured, _) => "dead with no recorded end",
        _ if process.about.is_unmeasured => "running unmeasured",
        (_, Phase::Launched) => "before main, runtime not started",
        (_, Phase::Replaced) => "after exec, runtime not started",
        (_, Phase::RuntimeStarting) => "runtime starting",
        (_, Phase::BeforeMain) => "before main",
        (_, Phase::WaitingForDebugger) => "waiting for a debugger",
        (_, Phase::Running) => "running",
    }
}

/// `0.4 s`, `41 s`, `12 min`, `3.5 h`
fn span(nanoseconds: u64) -> String {
    match nanoseconds as f64 / 1e9 {
        seconds @ ..9.95 => format!("{seconds:.1} s"),
        seconds @ ..180.0 => format!("{seconds:.0} s"),
        seconds @ ..7200.0 => format!("{:.0} min", seconds / 60.0),
        seconds @ ..172_800.0 => format!("{:.1} h", seconds / 3600.0),
        seconds => format!("{:.0} days", seconds / 86_400.0),
    }
}
