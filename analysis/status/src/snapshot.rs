//! What one process's profile and the kernel show of it, as addresses.

use std::cmp::Reverse;
use std::path::Path;

use hprun_profile::{self as profile, Location, NoteKind, Phase, wall_clock_ns};
use hprun_remote::{
    MixedFrame, ProcessSnapshot, StackFrame, TaskState, ThreadActivity, ThreadSnapshot,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{LEAST_STAY_NS, SECOND};
use hpprof_model::{self as model, Marker, ModuleId, ModuleKey, ModuleKind, Place};
use hpprof_store::directory::facts;
use hpprof_store::directory::generated::{self, PerfMap};

/// A running thread whose last sample is older is shown by its stack from outside.
const FRESH_SAMPLE_NS: u64 = SECOND;
/// Of the calls that a function has made from elsewhere, the latest few say whether it only polls.
const OTHER_CALLS: usize = 6;

pub struct ProfileSnapshot {
    pub process: ProcessSummary,
    /// What the places here refer to.
    pub modules: Vec<ModuleKey>,
    pub threads: Vec<ProfileThread>,
    pub perf_map: PerfMap,
}

/// All that is known of a process but where its threads are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessSummary {
    pub facts: model::Process,
    pub experiment: [u8; 16],
    /// Processes with the same one can be looked at from the same place.
    pub node: String,
    pub seen_ns: u64,
    /// Its node's copier vouches for this view until then, by our own clock.
    #[serde(skip)]
    pub current_until_ns: Option<u64>,
    /// When its present program started.
    pub image_started_ns: u64,
    pub last_sample_ns: Option<u64>,
    pub is_unmeasured: bool,
    /// The kernel would not show us its stacks.
    pub was_refused: bool,
    /// The last line of its `--verbose` log.
    pub last_step: Option<String>,
}

pub struct ProfileThread {
    pub tid: u32,
    pub name: String,
    pub started_ns: u64,
    pub latest: Option<Latest>,
    pub activity: Option<ThreadActivity>,
    pub stack: Option<LiveStack>,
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

/// A stack that was read from outside.
pub struct LiveStack {
    /// Innermost first.
    pub places: Vec<Place>,
    pub is_whole: bool,
    /// A frame may be missing.
    pub is_guessed: bool,
}

impl ProcessSummary {
    pub fn phase(&self) -> Phase {
        Phase::from_code(self.facts.phase_code).unwrap_or(Phase::Running)
    }
}

impl ProfileSnapshot {
    pub fn of_file(folder: &Path, name: &Path, found: &profile::Process) -> Self {
        let image = found.images.last();
        let threads = image.iter().flat_map(|image| &image.threads);
        let (first, has_ended) = (found.identity.pid, found.phase == Phase::Exited);
        let mut modules = image.map_or_else(Vec::new, |image| {
            image.modules.iter().map(facts::module).collect()
        });
        let generated = ModuleId::new(modules.len());
        modules.push(generated::unnamed_module(&found.identity));
        let frames = image.iter().flat_map(|image| &image.frames);
        modules.extend(frames.cloned().map(generated::module_of));
        // After an exec, the threads in the file are those of the program before.
        let own = threads.clone().filter(|_| found.phase != Phase::Replaced);
        let current = current_threads(own, first, has_ended, |it| (it.tid, it.ended_ns.is_some()))
            .map(|thread| ProfileThread {
                tid: thread.tid,
                name: thread.name.clone(),
                started_ns: thread.started_ns,
                latest: latest(thread, generated),
                activity: None,
                stack: None,
            });
        let sampled = threads.filter(|thread| thread.samples > 0);
        let is_starting = !matches!(found.phase, Phase::Running | Phase::Exited);
        let process = ProcessSummary {
            facts: facts::process(name.to_string_lossy().into_owned(), found),
            experiment: found.experiment,
            node: found.identity.node().to_string(),
            seen_ns: wall_clock_ns(),
            current_until_ns: None,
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
            perf_map: image
                .map(|image| PerfMap::of(found, image))
                .unwrap_or_default(),
        }
    }

    /// Adds what the kernel said, on this host or another. Its list of threads replaces the file's.
    pub fn add_live(&mut self, live: ProcessSnapshot) {
        let is_on_this_host = self.process.facts.state == model::State::Running;
        let first_module = self.modules.len();
        let generated = (self.modules.iter()).position(|it| it.kind == ModuleKind::Generated);
        self.modules.extend(live.modules.iter().map(|mapped| {
            let mut key = facts::module(&mapped.to_module());
            if let Some(path) = mapped.path_in_proc.as_ref().filter(|_| is_on_this_host) {
                key.path = path.into();
            }
            key
        }));
        let mapped_modules = self.modules.len();
        let mut place = |frame: MixedFrame| match frame {
            MixedFrame::Native(StackFrame { module, address }) => {
                let module = module.map_or(generated, |index| Some(first_module + index as usize));
                let module = ModuleId::new(module.filter(|&index| index < mapped_modules)?);
                Some(Place::Code { module, address })
            }
            MixedFrame::Python(frame) => {
                let module = ModuleId::new(self.modules.len());
                self.modules.push(generated::module_of(frame.function()));
                Some(Place::Code {
                    module,
                    address: frame.line.into(),
                })
            }
        };
        let mut listed = (self.threads.drain(..)).into_group_map_by(|thread| thread.tid);
        for ThreadSnapshot {
            tid,
            name,
            mut activity,
            stack,
        } in live.threads
        {
            let listed = listed.get_mut(&tid).and_then(Vec::pop);
            let mut thread = listed.unwrap_or(ProfileThread {
                tid,
                name: String::new(),
                started_ns: self.process.image_started_ns,
                latest: None,
                activity: None,
                stack: None,
            });
            let is_sampled = thread.is_better_known_from_samples(activity.state, live.time_ns);
            activity.repeats_itself &= !is_sampled || thread.stays_in_one_function();
            thread.stack = stack.filter(|_| !is_sampled).map(|stack| LiveStack {
                places: stack.with_python().map_while(&mut place).collect(),
                is_whole: stack.is_whole,
                is_guessed: stack.is_guessed,
            });
            (thread.name, thread.activity) = (name, Some(activity));
            self.threads.push(thread);
        }
        (self.process.seen_ns, self.process.was_refused) = (live.time_ns, live.was_refused);
    }

    /// Call it when all places are there.
    pub fn name_generated_code(&mut self) {
        let unnamed = |place: &Place, keys: &[ModuleKey]| match *place {
            Place::Code { module, address } => {
                let key = &keys[module.index()];
                (key.kind == ModuleKind::Generated && key.function.is_none()).then_some(address)
            }
            Place::Marker(_) => None,
        };
        let mut addresses = Vec::new();
        self.for_each_place(|place, keys| addresses.extend(unnamed(place, keys)));
        let (named, mut added) = (self.perf_map.modules(addresses.into_iter()), Vec::new());
        self.for_each_place(|place, keys| {
            if let Some(key) = unnamed(place, keys).and_then(|address| named.get(&address)) {
                let module = ModuleId::new(keys.len() + added.len());
                *place = Place::Code { module, address: 0 };
                added.push(key.clone());
            }
        });
        self.modules.extend(added);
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

impl ProfileThread {
    /// Whether its samples tell more than the stack that it had in `state` at `time_ns`.
    fn is_better_known_from_samples(&self, state: TaskState, time_ns: u64) -> bool {
        self.latest.as_ref().is_some_and(|latest| match state {
            TaskState::Running => time_ns.saturating_sub(latest.time_ns) < FRESH_SAMPLE_NS,
            _ => !latest.is_wait && latest.time_ns.saturating_sub(time_ns) > LEAST_STAY_NS,
        })
    }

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
        Location::Named { frame, line } => Place::Code {
            module: ModuleId::new(generated.index() + 1 + frame as usize),
            address: line.into(),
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
