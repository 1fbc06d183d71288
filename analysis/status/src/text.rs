//! The answer for people.

use std::path::Path;

use console::measure_text_width as width_of;
use itertools::Itertools;

use super::groups::{Group, Member, who};
use super::mpi_waits::MpiWait;
use super::position::{Call, Position};
use super::profiler_overhead::Cause;
use super::verdict::{self, Motion};
use super::view::{Evidence, ProcessView, ThreadView};
use super::{Status, advice, phase_name, span};
use hpprof_report::output::numbers::counted;
use hpprof_report::output::{Answer, Cell, Columns, Tone};

/// Without `--all`, longer lists are cut short.
const MOST_PROCESSES: usize = 32;
const MOST_GROUPS: usize = 16;
const MOST_WAITS: usize = 8;
const MOST_FRAMES: usize = 10;
/// Of a path that is cut, so many outer frames stay.
const OUTER_FRAMES: usize = 3;
const WIDEST_LABEL: usize = 18;
const WIDEST_PATH: usize = 50;

pub fn answer(status: &Status) -> Answer {
    let mut page = Page {
        status,
        answer: Answer::default(),
        label_width: 0,
        path_width: 0,
    };
    page.heading();
    page.processes();
    page.groups();
    page.findings();
    page.answer
}

struct Page<'a> {
    status: &'a Status<'a>,
    answer: Answer,
    label_width: usize,
    path_width: usize,
}

impl Page<'_> {
    fn limit(&self, most: usize) -> usize {
        if self.status.options.all {
            usize::MAX
        } else {
            most
        }
    }

    fn age(&self, instant_ns: u64) -> String {
        span(self.status.now_ns.saturating_sub(instant_ns))
    }

    fn heading(&mut self) {
        let all = self.status.job.processes.iter().map(|it| &it.about.facts);
        let ranks = all.clone().filter_map(|facts| facts.rank).unique().count();
        let size = match ranks {
            0 => counted(all.len(), "process"),
            _ => counted(ranks, "rank"),
        };
        let hosts = all.clone().map(|facts| &facts.host).unique().collect_vec();
        let hosts = match hosts[..] {
            [only] => only.clone(),
            _ => counted(hosts.len(), "host"),
        };
        let started_ns = all.map(|facts| facts.started_ns).min().unwrap_or(0);
        let folder = self.status.job.folder.display();
        let heading = format!(
            "{folder}: {size} on {hosts}, started {} ago",
            self.age(started_ns)
        );
        self.answer.say(Tone::Heading, heading);
    }

    fn processes(&mut self) {
        let total = self.status.job.processes.len();
        let listed = self.status.processes().take(self.limit(MOST_PROCESSES));
        let rows = listed
            .sorted_by_key(|it| (it.about.facts.rank, it.about.facts.started_ns))
            .collect_vec();
        let table = Columns::of(&rows)
            .text("Rank", |it| {
                it.about.facts.rank.map(|rank| rank.to_string())
            })
            .text("Host", |it| it.about.facts.host.as_str())
            .minor()
            .text("Pid", |it| Cell::Id(it.about.facts.pid.into()))
            .text("Program", |it| program(it))
            .minor()
            .text("Phase", |it| match it.staleness_ns(self.status.now_ns) {
                Some(_) => format!("{} when last seen", phase_name(it)),
                None => phase_name(it).to_owned(),
            })
            .text("Last sample", |it| match it.about.last_sample_ns {
                Some(instant_ns) => format!("{} ago", self.age(instant_ns)),
                None => "none".to_owned(),
            })
            .text("Samples", |it| Cell::Count(it.about.facts.samples()))
            .finish();
        self.answer.gap();
        self.answer.rows(table);
        if rows.len() < total {
            let phases = self.status.processes().map(phase_name).counts();
            let phases = phases
                .into_iter()
                .sorted()
                .map(|(name, count)| format!("{count} {name}"));
            let (more, phases) = (total - rows.len(), phases.format(", "));
            let text = format!("and {more} more, which --all lists. In all: {phases}");
            self.answer.say(Tone::Hint, text);
        }
    }

    fn groups(&mut self) {
        let picture = &self.status.picture;
        let most = self.limit(MOST_GROUPS);
        let all = picture.groups.iter().chain(&picture.helpers);
        let labels = all.clone().map(|group| width_of(&group.label()));
        self.label_width = labels.filter(|&it| it <= WIDEST_LABEL).fold(9, usize::max);
        let paths = all.map(|group| width_of(&self.path(&group.position)));
        self.path_width = paths.filter(|&it| it <= WIDEST_PATH).fold(0, usize::max);
        for (groups, title) in [
            (&picture.groups, None),
            (&picture.helpers, Some("Other processes")),
        ] {
            match title {
                _ if groups.is_empty() => {}
                Some(title) => self.answer.section(title),
                None => self.answer.gap(),
            }
            // The largest groups say where the bulk of the job is.
            let hidden = most / 4 * 3..groups.len().saturating_sub(most / 4);
            for (index, group) in groups.iter().enumerate() {
                if !hidden.contains(&index) {
                    self.group(group);
                } else if index == hidden.start {
                    let text = format!(
                        "and {}, which --all lists",
                        counted(hidden.len(), "more group")
                    );
                    self.answer.say(Tone::Hint, text);
                }
            }
        }
    }

    fn group(&mut self, group: &Group) {
        let speaker = group.speaker();
        let threads = group.members.iter().filter_map(|member| member.thread);
        let (label, verdict) = (group.label(), &speaker.verdict);
        let judgement = format!("{}: {}", verdict.word(), verdict.reason);
        if group.position.frames.is_empty() {
            self.line(Tone::Heading, &label, &judgement);
        } else {
            self.place(Tone::Heading, &label, &threads.collect_vec(), speaker);
            self.line(Tone::Plain, "", &judgement);
        }
        let is_unlike = |it: &&Member| it.verdict.motion != verdict.motion;
        let unlike = group.members.iter().filter(is_unlike);
        let unlike = unlike.into_group_map_by(|member| member.verdict.motion);
        for (_, members) in unlike.into_iter().sorted_by_key(|(motion, _)| *motion) {
            let (first, who) = (
                &members[0].verdict,
                who(members.iter().map(|it| it.process)),
            );
            self.line(
                Tone::Plain,
                "",
                &format!("but {who}, {}: {}", first.word(), first.reason),
            );
        }
        self.mpi_waits(group);
        self.other_threads(group);
    }

    fn mpi_waits(&mut self, group: &Group) {
        let mut waiters = indexmap::IndexMap::<String, Vec<&ProcessView>>::new();
        for member in &group.members {
            if let Some(text) =
                (member.thread).and_then(|it| MpiWait::of(member.process, it)?.sentence())
            {
                waiters.entry(text).or_default().push(member.process);
            }
        }
        let hidden = waiters.len().saturating_sub(self.limit(MOST_WAITS));
        for (text, processes) in waiters.into_iter().take(self.limit(MOST_WAITS)) {
            self.line(Tone::Plain, "", &format!("{}: {text}", who(processes)));
        }
        if hidden > 0 {
            let text = format!("and {}, which --all lists", counted(hidden, "more wait"));
            self.line(Tone::Hint, "", &text);
        }
    }

    /// Threads that wait for a mutex, and those that are waited for, are shown without being asked for.
    fn other_threads(&mut self, group: &Group) {
        let mut places = indexmap::IndexMap::<&Position, Vec<(&Member, &ThreadView)>>::new();
        for member in group
            .members
            .iter()
            .filter(|member| member.thread.is_some())
        {
            let threads = &member.process.threads;
            let holders = threads
                .iter()
                .filter_map(verdict::lock_holder)
                .collect_vec();
            let has_halted = matches!(member.verdict.motion, Motion::Stuck | Motion::Ended);
            let are_awaited = (member.thread).is_some_and(|it| it.spot.position.awaits_threads());
            let is_involved = |thread: &ThreadView| {
                are_awaited && thread.is_the_programs()
                    || holders.contains(&thread.tid)
                    || verdict::lock_holder(thread).is_some()
            };
            let is_wanted = |thread: &&ThreadView| {
                self.status.options.threads || has_halted && is_involved(thread)
            };
            let is_other = |it: &&ThreadView| member.thread.is_some_and(|main| main.tid != it.tid);
            for thread in threads.iter().filter(is_other).filter(is_wanted) {
                places
                    .entry(&thread.spot.position)
                    .or_default()
                    .push((member, thread));
            }
        }
        if let [only] = &group.members[..] {
            only.thread
                .into_iter()
                .for_each(|thread| self.lock(thread, only));
        }
        let most = self.limit(MOST_GROUPS);
        let hidden = places.len().saturating_sub(most);
        for found in places.into_values().sorted_by_key(Vec::len).take(most) {
            let (member, first) = found[0];
            let mut title = match found.len() {
                1 => format!("thread {} ({})", first.tid, first.name),
                count => counted(count, "thread"),
            };
            if group.members.len() > 1 {
                let processes = found.iter().map(|(member, _)| member.process);
                title = format!("{title} of {}", who(processes));
            }
            self.line(Tone::Plain, "", &format!("{title}:"));
            self.label_width += 2;
            self.place(
                Tone::Plain,
                "",
                &found.iter().map(|it| it.1).collect_vec(),
                member,
            );
            if found.len() == 1 {
                self.lock(first, member);
            }
            self.label_width -= 2;
        }
        if hidden > 0 {
            let text = format!(
                "and threads in {}, which --all lists",
                counted(hidden, "more place")
            );
            self.line(Tone::Hint, "", &text);
        }
    }

    fn lock(&mut self, thread: &ThreadView, member: &Member) {
        if let Some(holder) = verdict::lock_holder(thread) {
            let lives = member.process.threads.iter().any(|it| it.tid == holder);
            let remark = if lives { "" } else { ", which has ended" };
            self.line(
                Tone::Plain,
                "",
                &format!("its mutex is held by thread {holder}{remark}"),
            );
        }
    }

    /// The path that `threads` share, for how long, and its source lines.
    fn place(&mut self, tone: Tone, label: &str, threads: &[&ThreadView], member: &Member) {
        let spot = &threads[0].spot;
        if spot.position.frames.is_empty() {
            return self.line(
                tone,
                label,
                "no sample, and its stack cannot be read from here",
            );
        }
        let path = self.path(&spot.position);
        let padding = " ".repeat(self.path_width.saturating_sub(width_of(&path)));
        self.line(
            tone,
            label,
            &format!("{path}{padding}   {}", self.stay(threads, member)),
        );

        let mut lines = spot
            .position
            .frames
            .iter()
            .map(|it| it.line.clone())
            .collect_vec();
        if let (Some(last), Call::None) = (lines.last_mut(), spot.position.call) {
            let running = threads.iter().filter_map(|it| it.spot.line.as_ref());
            *last = Some(running.unique().take(3).join(", ")).filter(|text| !text.is_empty());
        }
        let lines = self.shorten(lines.into_iter().flatten().collect());
        if !lines.is_empty() {
            self.line(Tone::Hint, "", &format!("at {lines}"));
        }
        if threads.iter().any(|thread| thread.spot.is_guessed) {
            self.line(
                Tone::Hint,
                "",
                "a caller was guessed, so a frame may be missing",
            );
        }
    }

    fn stay(&self, threads: &[&ThreadView], member: &Member) -> String {
        let stays = (threads.iter()).flat_map(|it| [it.proven_stay_ns(), it.stay_ns()]);
        let (least, most) = stays.minmax().into_option().unwrap_or_default();
        let stay = match (span(least), span(most)) {
            (least, most) if least == most => format!("for {least}"),
            _ if most - least < most / 10 => format!("for {}", span(least)),
            (_, most) if least < super::LEAST_STAY_NS => format!("for up to {most}"),
            (least, most) => format!("for {least} to {most}"),
        };
        let oldest = threads.iter().min_by_key(|thread| thread.until_ns);
        let is_past = |thread: &&&ThreadView| {
            member.process.has_ended()
                || self.status.now_ns.saturating_sub(thread.until_ns) > 3 * super::SECOND
                || thread.evidence == Evidence::LastSample
                    && member.process.about.seen_ns.saturating_sub(thread.until_ns) > super::SECOND
        };
        match oldest.filter(is_past) {
            None if most < super::LEAST_STAY_NS => "just now".to_owned(),
            None => stay,
            Some(thread) => {
                let what = if thread.evidence == Evidence::LastSample {
                    "last sample"
                } else {
                    "last seen"
                };
                let stay = (most >= super::LEAST_STAY_NS).then(|| format!("{stay}; "));
                format!(
                    "{}{what} {} ago",
                    stay.unwrap_or_default(),
                    self.age(thread.until_ns)
                )
            }
        }
    }

    fn path(&self, position: &Position) -> String {
        self.shorten(position.frames.iter().map(|it| it.label.clone()).collect())
    }

    fn shorten(&self, mut parts: Vec<String>) -> String {
        if let extra @ 1.. = parts.len().saturating_sub(self.limit(MOST_FRAMES)) {
            let gap = format!("({} more)", extra + 1);
            parts.splice(OUTER_FRAMES..=OUTER_FRAMES + extra, [gap]);
        }
        parts.join(" > ")
    }

    fn line(&mut self, tone: Tone, label: &str, text: &str) {
        let padding = " ".repeat(self.label_width.saturating_sub(width_of(label)));
        self.answer
            .say_beside(tone, format!("{label}{padding}   "), text);
    }

    fn findings(&mut self) {
        let status = self.status;
        self.answer.gap();
        if let Some(conclusion) = status.conclusion() {
            self.answer.say(Tone::Plain, conclusion);
        }
        let is_suspect = status.overhead.cause == Cause::Possibly;
        let tone = if is_suspect {
            Tone::Warning
        } else {
            Tone::Plain
        };
        self.answer.say(tone, status.overhead.sentence());
        for warning in advice::warnings(status) {
            self.answer.say(Tone::Warning, warning);
        }
        for step in advice::next_steps(status) {
            self.answer.say(Tone::Plain, step);
        }
    }
}

fn program(process: &ProcessView) -> Option<String> {
    let name = Path::new(process.about.facts.command.first()?).file_name()?;
    Some(name.to_string_lossy().into_owned())
}
