//! Reduces a stack to the program's own frames and the call that they made.

use indexmap::IndexSet;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashSet};
use serde::{Deserialize, Serialize};

use super::LEAST_STAY_NS;
use super::snapshot::{Latest, LiveStack, ProfileSnapshot};
use hpprof_model::SearchPaths;
use hpprof_model::{
    Function, Marker, ModuleId, ModuleKind, Node, NodeId, Place, Role, Site, SiteId, Symbols, Tree,
};
use hpprof_symbols as symbols;

/// MPI calls that return at once, and that a program calls in a loop to wait.
const POLLING_CALLS: &[&str] = &[
    "MPI_Test",
    "MPI_Iprobe",
    "MPI_Improbe",
    "MPI_Request_get_status",
    "MPI_Win_test",
    "MPI_Parrived",
];
/// So many frames are shown of a stack that has none of the program's.
const FOREIGN_FRAMES: usize = 3;
const ROOT: Place = Place::Marker(Marker::Root);
const PARTIAL: Place = Place::Marker(Marker::Partial(0));

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position {
    /// Outermost first.
    pub frames: Vec<Frame>,
    /// What the last frame is.
    pub call: Call,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub name: String,
    /// The name for people to read.
    pub label: String,
    /// `file.c:12`, where it made the next call.
    pub line: Option<String>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub enum Call {
    /// The program's own code.
    #[default]
    None,
    Mpi,
    MpiPolling,
    OpenMp,
    Sleep,
    Library,
    /// The stack has no frame of the program's, as in a thread that MPI started.
    Foreign,
}

/// A position, with what does not decide who shares it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Spot {
    pub position: Position,
    /// The line that the program's own code is running.
    pub line: Option<String>,
    /// The module of the program's outermost frame, which before `main` is a constructor's.
    pub first_module: Option<String>,
    /// The innermost frame is hprun's, and no wrapper's.
    pub is_in_profiler: bool,
    pub is_guessed: bool,
}

impl Frame {
    fn named(name: String) -> Self {
        let name = past_stub(name);
        Self {
            label: name.clone(),
            name,
            line: None,
        }
    }
}

/// A thread in a linker's stub is in the function to which that leads.
fn past_stub(name: String) -> String {
    name.replace(hpprof_model::STUB_SUFFIX, "")
}

impl Call {
    fn of(function: &Function) -> Self {
        let name = &function.name;
        match function.role {
            Role::Program => Self::None,
            Role::MpiCall if POLLING_CALLS.iter().any(|call| name.starts_with(call)) => {
                Self::MpiPolling
            }
            Role::MpiCall if name == "MPI_Wtime" => Self::Library,
            Role::MpiCall | Role::MpiInternal => Self::Mpi,
            Role::OpenMpRuntime => Self::OpenMp,
            _ if name.contains("sleep") => Self::Sleep,
            _ => Self::Library,
        }
    }
}

impl Position {
    /// The names of the program's own frames.
    pub fn functions(&self) -> impl Iterator<Item = &str> {
        let count = self.frames.len() - usize::from(self.call != Call::None);
        self.frames[..count].iter().map(|frame| &*frame.name)
    }

    /// Whether the cause of a wait here lies with other threads of the process.
    pub fn awaits_threads(&self) -> bool {
        let is_join = |frame: &Frame| frame.name.ends_with("join");
        self.call == Call::OpenMp || self.frames.last().is_some_and(is_join)
    }

    pub fn is_in_mpi(&self) -> bool {
        matches!(self.call, Call::Mpi | Call::MpiPolling)
    }
}

/// The symbols of every place in some snapshots.
pub struct Names {
    pub symbols: Symbols,
    places: Vec<Place>,
}

/// Which sites of a stack are shown.
struct Outline {
    own: Vec<usize>,
    callee: Option<usize>,
}

impl Names {
    /// Renumbers the snapshots' modules, so that equal places are looked up once.
    pub fn of(
        snapshots: &mut [ProfileSnapshot],
        search: &SearchPaths,
        progress: hpprof_model::Progress,
    ) -> Self {
        let mut modules = IndexSet::<_, FxBuildHasher>::default();
        let mut places = FxHashSet::from_iter([ROOT, PARTIAL]);
        for snapshot in snapshots.iter_mut() {
            snapshot.name_generated_code();
            let mut numbers = vec![None; snapshot.modules.len()];
            snapshot.for_each_place(|place, keys| {
                if let Place::Code { module, .. } = place {
                    let number = || modules.insert_full(keys[module.index()].clone()).0;
                    *module = ModuleId::new(*numbers[module.index()].get_or_insert_with(number));
                }
                places.insert(*place);
            });
        }
        let places = places.into_iter().sorted_unstable().collect_vec();
        let mut symbols = symbols::resolve(
            &modules.into_iter().collect_vec(),
            &places,
            search,
            progress,
        );
        let tree = tree_of(snapshots, &places);
        symbols::learn_from_callers(&mut symbols, &tree);
        Self { symbols, places }
    }

    /// For snapshots whose places are those of these symbols.
    pub fn known(symbols: Symbols) -> Self {
        let places = symbols.sites.iter().map(|site| site.place).collect();
        Self { symbols, places }
    }

    fn site(&self, place: Place) -> &Site {
        &self.symbols.sites[self.places.partition_point(|&other| other < place)]
    }

    fn function(&self, place: Place) -> &Function {
        &self.symbols[self.site(place).outermost().function]
    }

    pub fn of_stack(&self, stack: &LiveStack) -> Spot {
        let marker = (!stack.is_whole).then_some(PARTIAL);
        let places = marker.into_iter().chain(stack.places.iter().rev().copied());
        Spot {
            is_guessed: stack.is_guessed,
            ..self.spot(&places.collect_vec())
        }
    }

    /// Where the samples have been, and since when all of them have.
    pub fn of_samples(&self, latest: &Latest) -> (Spot, u64) {
        let steps = &latest.steps;
        let places = steps.iter().map(|step| step.place).collect_vec();
        let outline = self.outline(&places);
        let spot = self.spot(&places);
        let Some(&own) = outline.own.last() else {
            let since_ns = outline.callee.and_then(|it| it.checked_sub(1));
            return (
                spot,
                since_ns.map_or(latest.time_ns, |it| steps[it].entered_ns),
            );
        };
        let is_long = |since_ns| latest.time_ns.saturating_sub(since_ns) >= LEAST_STAY_NS;
        let (call, in_call_ns) = (spot.position.call, steps[own].entered_ns);
        if matches!(call, Call::Mpi | Call::OpenMp) || call != Call::None && is_long(in_call_ns) {
            return (spot, in_call_ns);
        }

        // A loop that polls is sampled now in its own code, and now in one of the calls it makes.
        let calls = steps[own].other_calls.iter();
        let calls = calls.map(|other| (other, Call::of(self.callee(other.site, other.callee))));
        let is_progress = |call| matches!(call, Call::None | Call::Mpi | Call::OpenMp);
        let progress = calls.clone().filter(|(_, call)| is_progress(*call));
        let called_ns = own
            .checked_sub(1)
            .map_or(in_call_ns, |it| steps[it].entered_ns);
        let since_ns = progress.fold(called_ns, |ns, (other, _)| ns.max(other.entered_ns));
        if !is_long(since_ns) || call == Call::MpiPolling {
            return (spot, since_ns);
        }
        let mut polls = calls.filter(|(other, call)| {
            *call == Call::MpiPolling && other.entered_ns >= since_ns && !is_long(other.entered_ns)
        });
        let spot = match polls.next() {
            Some((poll, _)) => self.spot(&[&places[..own], &[poll.site, poll.callee]].concat()),
            None if call == Call::Sleep || latest.is_wait => spot,
            None => self.spot(&places[..=own]),
        };
        (spot, since_ns)
    }

    /// An MPI function that ends in a jump is on no stack, but the call to it still names it.
    fn callee(&self, site: Place, callee: Place) -> &Function {
        let named = self.site(site).mpi_call.or(self.site(callee).stands_for);
        let named = named.map(|call| &self.symbols[call]);
        named.unwrap_or_else(|| self.function(callee))
    }

    fn outline(&self, places: &[Place]) -> Outline {
        let mut outline = Outline {
            own: Vec::new(),
            callee: None,
        };
        let is_in = |outline: &Outline, test: fn(Role) -> bool| {
            (outline.callee).is_some_and(|callee| test(self.function(places[callee]).role))
        };
        for (index, &place) in places.iter().enumerate() {
            let function = self.function(place);
            let caller = outline.own.last().map(|&own| self.function(places[own]));
            // MPI's plug-ins pass for the program; only its caller's module is a call back.
            let is_plug_in = is_in(&outline, Role::is_mpi)
                && caller.is_none_or(|caller| caller.module != function.module);
            match function.role {
                Role::Program if !is_plug_in => {
                    outline.own.push(index);
                    outline.callee = None;
                }
                Role::MpiCall if !is_in(&outline, |role| role == Role::MpiCall) => {
                    outline.callee = Some(index);
                }
                Role::MpiInternal if !is_in(&outline, Role::is_mpi) => outline.callee = Some(index),
                Role::OpenMpRuntime if caller.is_none() => _ = outline.callee.get_or_insert(index),
                Role::Interpreter if self.site(place).stands_for.is_none() => {}
                Role::Marker | Role::Profiler | Role::Program => {}
                _ if caller.is_some() => _ = outline.callee.get_or_insert(index),
                _ => {}
            }
        }
        outline
    }

    /// `places` is a stack, outermost first.
    fn spot(&self, places: &[Place]) -> Spot {
        let Outline { own, callee } = self.outline(places);
        let is_partial = |place: &&Place| matches!(place, Place::Marker(Marker::Partial(_)));
        let shown = (places.first().filter(is_partial).into_iter())
            .chain(own.iter().map(|&index| &places[index]))
            .flat_map(|&place| &self.site(place).frames);
        let last = own.last().map(|&index| places[index]);
        let jumped = last.filter(|_| callee.is_some()).into_iter();
        let mut frames = shown
            .chain(jumped.flat_map(|place| &self.site(place).passed))
            .map(|frame| Frame {
                name: past_stub(self.symbols[frame.function].bare_name(false)),
                label: past_stub(self.symbols.function_label(frame.function, false)),
                line: frame.line.map(|line| self.symbols.line_label(line)),
            })
            .collect_vec();
        let mut line = None;
        let call = match (own.is_empty(), callee) {
            (false, None) => {
                line = frames.last_mut().and_then(|frame| frame.line.take());
                Call::None
            }
            (is_foreign, Some(callee)) => {
                let function = self.callee(last.unwrap_or(ROOT), places[callee]);
                // Other functions end in a jump too, as pthread_join and GOMP_parallel do.
                let import = last.and_then(|site| self.site(site).import.as_ref());
                let may_jump = matches!(function.role, Role::System | Role::OpenMpRuntime);
                let import = import.filter(|name| may_jump && !name.starts_with('_'));
                frames.push(Frame::named(
                    import.cloned().unwrap_or_else(|| function.bare_name(false)),
                ));
                match is_foreign && function.role != Role::MpiCall {
                    true => Call::Foreign,
                    false => Call::of(function),
                }
            }
            (true, None) => {
                let code = places.iter().filter(|place| !is_partial(place));
                frames.extend(
                    code.tail(FOREIGN_FRAMES)
                        .map(|&place| Frame::named(self.function(place).bare_name(false))),
                );
                if frames.is_empty() {
                    Call::None
                } else {
                    Call::Foreign
                }
            }
        };
        let first = own
            .first()
            .map(|&index| self.site(places[index]).outermost());
        Spot {
            position: Position { frames, call },
            line,
            first_module: first.and_then(|frame| self.symbols.module_name(frame.function)),
            is_in_profiler: places.last().is_some_and(|&place| self.is_profiler(place)),
            is_guessed: false,
        }
    }

    fn is_profiler(&self, place: Place) -> bool {
        let is_ours = |module: ModuleId| self.symbols[module].key.kind == ModuleKind::Runtime;
        matches!(place, Place::Code { module, .. } if is_ours(module))
            && self.function(place).role == Role::Profiler
    }
}

/// Every stack in one tree, whose sites index the sorted `places`.
fn tree_of(snapshots: &[ProfileSnapshot], places: &[Place]) -> Tree {
    let node = |parent, place| Node {
        parent,
        site: SiteId::new(places.partition_point(|&other| other < place)),
    };
    let mut nodes = IndexSet::<_, FxBuildHasher>::from_iter([node(NodeId::ROOT, ROOT)]);
    let mut add = |parent, place| NodeId::new(nodes.insert_full(node(parent, place)).0);
    for thread in snapshots.iter().flat_map(|snapshot| &snapshot.threads) {
        let steps = thread.latest.iter().flat_map(|latest| &latest.steps);
        steps.map(|step| step.place).fold(NodeId::ROOT, &mut add);
        let stack = thread.stack.iter().flat_map(|stack| &stack.places);
        stack.rev().copied().fold(NodeId::ROOT, &mut add);
    }
    Tree {
        nodes: nodes.into_iter().collect(),
    }
}
