//! Where each process of a job is now, and whether it is getting anywhere.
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
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hpprof_model::{Progress, SearchPaths, State};
use hpprof_report::output::Answer;
use hprun_profile::Phase;
use hprun_settings::RankList;

use blame::Blame;
pub use exchange::Part;
use groups::Picture;
use survey::Scope;
pub use survey::Survey;
use view::ProcessView;

const SECOND: u64 = 1_000_000_000;
/// A thread that has been in one place for less is moving.
const LEAST_STAY_NS: u64 = SECOND / 2;

pub struct Options {
    /// Of several jobs in one folder, this one, counting from 1.
    pub job: Option<usize>,
    /// A list such as `0,5,8-11`.
    pub ranks: Option<String>,
    /// An event that must have been measured.
    pub event: Option<String>,
    /// Every thread, and not only the one that speaks for each process.
    pub threads: bool,
    /// Every process, group and frame, however many.
    pub all: bool,
    /// A thread may be stopped with ptrace.
    pub stop: bool,
    pub search: SearchPaths,
    pub progress: Progress,
}

fn rank_list(text: &Option<String>) -> Option<RankList<'_>> {
    RankList::parse(text.as_deref()?).ok()
}

/// One look at a job, ready to be shown.
pub struct Status<'a> {
    options: &'a Options,
    survey: &'a Survey,
    picture: Picture<'a>,
    blame: Blame,
    now_ns: u64,
}

/// `warn` is told of trouble that does not stop the look.
pub fn look(path: &Path, options: &Options, part: Part, warn: fn(&str)) -> Result<Survey> {
    let scope = Scope {
        job: options.job,
        ranks: rank_list(&options.ranks),
        only_this_node: part == Part::Scout,
        may_stop: options.stop,
        search: &options.search,
        progress: options.progress,
    };
    if hpprof_store::is_merged_file(path) {
        let survey = merged::survey(path, &scope)?;
        return check_selection(options, &survey).map(|()| survey);
    }
    let mut survey = Survey::of(path, &scope)?;
    if part != Part::Scout {
        check_selection(options, &survey)?;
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
            Err(error) => warn(&format!("cannot write in {}: {error}", path.display())),
        },
    }
    exchange::read_notes(&mut survey, |node| node != here);
    Ok(survey)
}

fn check_selection(options: &Options, survey: &Survey) -> Result<()> {
    if let Some(ranks) = &options.ranks {
        ensure!(
            !survey.processes.is_empty(),
            "--ranks {ranks}: none of these has a profile; leave it out to see which have"
        );
    }
    if let Some(event) = &options.event {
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
    pub fn of(options: &'a Options, survey: &'a Survey) -> Self {
        let now_ns = survey.looked_ns;
        Self {
            options,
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
        rank_list(&self.options.ranks).is_none_or(|list| list.contains(rank))
    }

    fn conclusion(&self) -> Option<String> {
        self.picture.conclusion(self.options.ranks.is_none())
    }

    pub fn answer(&self) -> Answer {
        text::answer(self)
    }

    pub fn write_json(&self, out: &mut dyn Write) -> Result<()> {
        json::write(self, out)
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
