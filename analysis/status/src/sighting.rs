//! What one process's profile and the kernel show of it, as addresses.

use std::cmp::Reverse;
use std::path::Path;

use hprun_profile::{self as profile, Identity, Location, NoteKind, Phase, wall_clock_ns};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::SECOND;
use super::outside::{Binaries, Futex, Inspector, Look, SchedulerClocks, Stack, Task, TaskState};
use hpprof_model::{self as model, Marker, ModuleId, ModuleKey, ModuleKind, Place};
use hpprof_store::directory::facts;

/// A running thread whose last sample is older is sampled from outside.
const FRESH_SAMPLE_NS: u64 = SECOND;
/// Of the calls that a function has made from elsewhere, the latest few say whether it only polls.
const OTHER_CALLS: usize = 6;

pub struct Sighting {
    pub process: Particulars,
    /// What the places here refer to.
    pub modules: Vec<ModuleKey>,
    pub threads: Vec<ThreadSighting>,
}

/// All that is known of a process but where its threads are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Particulars {
    pub facts: model::Process,
    pub experiment: [u8; 16],
    /// Processes with the same one can be looked at from the same place.
    pub node: String,
    pub seen_ns: u64,
    /// When its present program started.
    pub image_started_ns: u64,
    pub last_sample_ns: Option<u64>,
    pub is_unmeasured: bool,
    /// The kernel would not show us its stacks.
    pub was_refused: bool,
    /// The last line of its `--verbose` log.
    pub last_step: Option<String>,
}

pub struct ThreadSighting {
    pub tid: u32,
    pub name: String,
    pub started_ns: u64,
    pub latest: Option<Latest>,
    pub pulse: Option<Pulse>,
    pub stack: Option<Stack>,
}

/// The threads to show, with the `first` of the process in front: those that have not ended, and
/// the first of one that has exited. `life` gives a thread's id and whether it has ended.
pub fn current_threads<T>(
    threads: impl Iterator<Item = T>,
    first: u32,
    has_exited: bool,
    life: impl Fn(&T) -> (u32, bool),
) -> impl Iterator<Item = T> {
    let is_current = |(tid, has_ended): (u32, bool)| !has_ended || has_exited && tid == first;
    let place = |(tid, _): (u32, bool)| (tid != first, tid);
    threads
        .filter(|thread| is_current(life(thread)))
        .sorted_by_key(|thread| place(life(thread)))
}

/// The last sample, or under REALTIME the last wait.
pub struct Latest {
    pub time_ns: u64,
    pub is_wait: bool,
    /// Outermost first.
    pub steps: Vec<Step>,
}

pub struct Step {
    pub place: Place,
    /// Every sample since has passed through here.
    pub entered_ns: u64,
    /// Calls that the same function has made from other places, latest first.
    pub other_calls: Vec<OtherCall>,
}

pub struct OtherCall {
    pub site: Place,
    pub callee: Place,
    pub entered_ns: u64,
}

/// What the kernel says of a live thread.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pulse {
    pub state: TaskState,
    pub switches: u64,
    /// It has not been on a CPU since this instant, at the latest.
    pub asleep_since_ns: Option<u64>,
    /// The scheduler told that instant, which is otherwise only when we began to watch.
    pub is_sleep_dated: bool,
    pub futex: Option<Futex>,
    pub wait_channel: Option<String>,
    pub repeats_itself: bool,
    pub in_handler_since_ns: Option<u64>,
}

/// The first of two looks at a live process.
pub struct Glance {
    time_ns: u64,
    tasks: Vec<Task>,
}

impl Glance {
    pub fn at(pid: u32) -> Self {
        Self {
            tasks: Task::all(pid),
            time_ns: wall_clock_ns(),
        }
    }
}

impl Particulars {
    pub fn phase(&self) -> Phase {
        Phase::from_code(self.facts.phase_code).unwrap_or(Phase::Running)
    }
}

pub fn node_of(identity: &Identity) -> String {
    format!(
        "{}-{}",
        hex::encode(identity.boot_id),
        identity.pid_namespace
    )
}

impl Sighting {
    pub fn of_file(folder: &Path, name: &Path, found: &profile::Process) -> Self {
        let image = found.images.last();
        let threads = image.iter().flat_map(|image| &image.threads);
        let (first, has_ended) = (found.identity.pid, found.phase == Phase::Exited);
        let mut modules = image.map_or_else(Vec::new, |image| {
            image.modules.iter().map(facts::module).collect()
        });
        let generated = ModuleId::new(modules.len());
        modules.push(ModuleKey {
            path: format!("/tmp/perf-{first}.map").into(),
            build_id: Vec::new(),
            kind: ModuleKind::Generated,
            stamp: None,
        });
        // After an exec, the threads in the file are those of the program before.
        let own = threads.clone().filter(|_| found.phase != Phase::Replaced);
        let current = current_threads(own, first, has_ended, |it| (it.tid, it.ended_ns.is_some()))
            .map(|thread| ThreadSighting {
                tid: thread.tid,
                name: thread.name.clone(),
                started_ns: thread.started_ns,
                latest: latest(thread, generated),
                pulse: None,
                stack: None,
            });
        let sampled = threads.filter(|thread| thread.samples > 0);
        let is_starting = !matches!(found.phase, Phase::Running | Phase::Exited);
        let process = Particulars {
            facts: facts::process(name.to_string_lossy().into_owned(), found),
            experiment: found.experiment,
            node: node_of(&found.identity),
            seen_ns: wall_clock_ns(),
            image_started_ns: match found.phase {
                Phase::Replaced => found.last_seen_ns,
                _ => image.map_or(found.started_ns, |image| image.started_ns),
            },
            last_sample_ns: sampled.filter_map(|thread| Some(thread.latest?.1)).max(),
            is_unmeasured: matches!(found.phase, Phase::Launched | Phase::Replaced)
                && (found.notes.iter()).any(|note| note.kind == NoteKind::NotMeasured),
            was_refused: false,
            last_step: is_starting.then(|| last_step(folder, found)).flatten(),
        };
        Self {
            process,
            modules,
            threads: current.collect(),
        }
    }

    /// Adds what the kernel says. Its list of threads replaces the file's.
    pub fn look_from_outside(
        &mut self,
        glance: &Glance,
        binaries: &Binaries,
        clocks: &SchedulerClocks,
        may_stop: bool,
    ) {
        let pid = self.process.facts.pid;
        let tasks = Task::all(pid);
        let Some(first) = tasks.first() else { return };
        let mut inspector = Inspector::new(pid, first.tid, binaries, may_stop);
        let mut listed = (self.threads.drain(..)).into_group_map_by(|thread| thread.tid);
        for task in &tasks {
            let listed = listed.get_mut(&task.tid).and_then(Vec::pop);
            let mut thread = listed.unwrap_or(ThreadSighting {
                tid: task.tid,
                name: String::new(),
                started_ns: self.process.image_started_ns,
                latest: None,
                pulse: None,
                stack: None,
            });
            let is_sampled = (thread.latest.as_ref()).is_some_and(|latest| {
                self.process.seen_ns.saturating_sub(latest.time_ns) < FRESH_SAMPLE_NS
            });
            let is_asleep = glance.tasks.iter().any(|earlier| {
                (earlier.tid, earlier.switches) == (task.tid, task.switches)
                    && ![earlier.state, task.state].contains(&TaskState::Running)
            });
            // Before the look, which with `--stop` wakes the thread.
            let ran_ns = is_asleep
                .then(|| clocks.last_run_ns(pid, task.tid))
                .flatten();
            let look = match task.state {
                TaskState::Running if !is_sampled => inspector.look_at_running(task, true),
                TaskState::Running if thread.stays_in_one_function() => {
                    inspector.look_at_running(task, false)
                }
                TaskState::Running => Look::default(),
                _ => inspector.look_at_blocked(task),
            };
            let mut recorded = self.process.facts.threads.iter().rev();
            thread.pulse = Some(Pulse {
                state: task.state,
                switches: task.switches,
                asleep_since_ns: is_asleep.then(|| ran_ns.unwrap_or(u64::MAX).min(glance.time_ns)),
                is_sleep_dated: ran_ns.is_some(),
                futex: look.futex,
                wait_channel: task.wait_channel(pid),
                repeats_itself: look.repeats_itself,
                in_handler_since_ns: (recorded.find(|recorded| recorded.tid == task.tid))
                    .and_then(|recorded| recorded.in_handler_since_ns),
            });
            (thread.name, thread.stack) = (task.name.clone(), look.stack);
            self.threads.push(thread);
        }
        let stacks = self.threads.iter_mut().flat_map(|thread| &mut thread.stack);
        for place in stacks.flat_map(|stack| &mut stack.places) {
            if let Place::Code { module, .. } = place {
                *module = ModuleId::new(module.index() + self.modules.len());
            }
        }
        self.modules.extend(inspector.modules());
        self.process.was_refused = inspector.was_refused;
    }

    pub fn for_each_place(&mut self, mut action: impl FnMut(&mut Place, &[ModuleKey])) {
        let mut visit = |place: &mut Place| action(place, &self.modules);
        for thread in &mut self.threads {
            for step in thread.latest.iter_mut().flat_map(|it| &mut it.steps) {
                visit(&mut step.place);
                for call in &mut step.other_calls {
                    visit(&mut call.site);
                    visit(&mut call.callee);
                }
            }
            let stacks = thread.stack.iter_mut();
            stacks.flat_map(|it| &mut it.places).for_each(&mut visit);
        }
    }
}

impl ThreadSighting {
    fn stays_in_one_function(&self) -> bool {
        self.latest.as_ref().is_some_and(|latest| {
            let caller = latest.steps.iter().nth_back(1);
            caller.is_some_and(|it| it.entered_ns.saturating_add(SECOND / 4) < latest.time_ns)
        })
    }
}

fn latest(thread: &profile::Thread, generated: ModuleId) -> Option<Latest> {
    let (innermost, time_ns) = thread.latest?;
    let nodes = &thread.nodes;
    let place = |index: usize| match nodes[index].location {
        Location::Code { module, address } => Place::Code {
            module: ModuleId::new(module as usize),
            address,
        },
        Location::Unmapped { address } => Place::Code {
            module: generated,
            address,
        },
        Location::Partial(reason) => Place::Marker(Marker::Partial(reason as u32)),
        _ => Place::Marker(Marker::Elided),
    };
    let parent = |index: usize| nodes[index].parent as usize;
    let path = std::iter::successors(Some(innermost as usize), |&index| Some(parent(index)));
    let mut path = path.take_while(|&index| index != 0).collect_vec();
    path.reverse();

    // A node's `entered_ns` stays when the thread leaves it, and so tells when it was last there.
    let mut latest_child = vec![0; nodes.len()];
    for (index, node) in nodes.iter().enumerate().skip(1) {
        let known = &mut latest_child[parent(index)];
        if *known == 0 || nodes[*known].entered_ns <= node.entered_ns {
            *known = index;
        }
    }
    let mut depth_below = vec![None; nodes.len()];
    for (depth, &index) in path.iter().enumerate() {
        depth_below[parent(index)] = Some(depth);
    }
    let mut other_calls = vec![Vec::new(); path.len()];
    for index in (1..nodes.len()).filter(|&index| latest_child[index] != 0) {
        if let Some(depth) = depth_below[parent(index)].filter(|&depth| path[depth] != index) {
            other_calls[depth].push(index);
        }
    }
    let steps = path.iter().zip(other_calls).map(|(&index, others)| Step {
        place: place(index),
        entered_ns: nodes[index].entered_ns,
        other_calls: (others.into_iter())
            .k_smallest_by_key(OTHER_CALLS, |&site| Reverse(nodes[site].entered_ns))
            .map(|site| OtherCall {
                site: place(site),
                callee: place(latest_child[site]),
                entered_ns: nodes[site].entered_ns,
            })
            .collect(),
    });
    Some(Latest {
        time_ns,
        is_wait: thread.waiting_since_ns.is_some(),
        steps: steps.collect(),
    })
}

fn last_step(folder: &Path, found: &profile::Process) -> Option<String> {
    let (host, pid) = (found.host.as_bytes(), found.identity.pid);
    let path = folder.join(format!("{}.log", hprun_settings::ProcessName { host, pid }));
    let log = path.is_file().then(|| std::fs::read(path))?.ok()?;
    let log = String::from_utf8_lossy(&log);
    Some(log.lines().last()?.split_once(' ')?.1.to_owned())
}
