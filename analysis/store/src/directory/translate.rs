//! From one process's own trees to values on the job's tree.

use hprun_profile::{self as profile, Location, ModuleFlags};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::generated::{self, PerfMap};
use super::{Numbers, facts};
use hpprof_model::{
    Cost, Detail, Latest, Marker, MetricId, ModuleId, ModuleKey, NodeId, Place, ThreadProfile,
    TraceEntry,
};

/// A hundred days at one node of one thread. A greater value is damage, and
/// leaving it out keeps sums from overflowing.
pub(super) const LARGEST_VALUE: u64 = 1 << 53;

/// One profile for each thread, in the order of [`facts::thread_numbers`].
pub fn translate(
    process: &profile::Process,
    mut numbers: impl Numbers,
    detail: Detail,
) -> Vec<ThreadProfile> {
    let mut thread_numbers = facts::thread_numbers(process).into_iter();
    let mut profiles = Vec::new();
    for image in &process.images {
        let mut translator = Translator::new(process, image, &mut numbers);
        for (thread, number) in image.threads.iter().zip(&mut thread_numbers) {
            profiles.resize_with(profiles.len().max(number + 1), ThreadProfile::default);
            translator.add(thread, detail, &mut profiles[number]);
        }
    }
    if let Some(first) = profiles.first_mut() {
        first.traffic = super::mpi::traffic(process);
    }
    // These get their values once the whole job is known.
    if process.children_cpu_ns > 0 {
        for marker in [Marker::StartAndExit, Marker::UnmeasuredChildren] {
            numbers.child(NodeId::ROOT, Place::Marker(marker));
        }
    }
    profiles
}

struct Translator<'a, N> {
    numbers: &'a mut N,
    image: &'a profile::Image,
    process: &'a profile::Process,
    /// The generated code that has names, once some has been met.
    generated: Option<FxHashMap<u64, ModuleKey>>,
    /// Likewise for each module that had no path.
    pathless: FxHashMap<u32, FxHashMap<u64, ModuleKey>>,
    /// Each is numbered when it is first met, so that a module with no samples is never opened.
    modules: Vec<Option<ModuleId>>,
    metrics: Vec<Option<MetricId>>,
}

/// Where a thread's node went. The two differ for frames of our own runtime, which are left out of
/// stacks unless they end one: there the outermost stands for the libc call that it wraps.
#[derive(Clone, Copy)]
struct Mapped {
    for_children: NodeId,
    for_values: NodeId,
    /// In a run of the runtime's frames, the outermost.
    wrapper: Option<Place>,
}

impl<'a, N: Numbers> Translator<'a, N> {
    fn new(process: &'a profile::Process, image: &'a profile::Image, numbers: &'a mut N) -> Self {
        let mut metrics = Vec::new();
        for (position, metric) in image.metrics.iter().enumerate() {
            // Two events that fell back to one timer must not count its time twice.
            let id = numbers.metric(facts::metric(metric, position));
            let id = id.filter(|_| !super::memory::is_superseded(process, image, metric));
            let is_counted = metric.quantity == profile::Quantity::Counted;
            metrics.push(id.filter(|_| is_counted || !metrics.contains(&id)));
        }
        Self {
            numbers,
            image,
            process,
            generated: None,
            pathless: FxHashMap::default(),
            modules: vec![None; image.modules.len()],
            metrics,
        }
    }

    fn place(&mut self, location: Location) -> Option<Place> {
        Some(match location {
            Location::Code { module, address } => {
                if let Some(key) = self.kept_function(module, address) {
                    return self.place_in(key, 0);
                }
                let known = self.modules.get_mut(module as usize)?;
                if known.is_none() {
                    *known = self
                        .numbers
                        .module(facts::module(&self.image.modules[module as usize]));
                }
                Place::Code {
                    module: (*known)?,
                    address,
                }
            }
            Location::Unmapped { address } => match self.generated_code().get(&address).cloned() {
                Some(key) => self.place_in(key, 0)?,
                None => {
                    self.place_in(generated::unnamed_module(&self.process.identity), address)?
                }
            },
            Location::Named { frame, line } => {
                let frame = self.image.frames[frame as usize].clone();
                self.place_in(generated::module_of(frame), line.into())?
            }
            Location::Root | Location::Link { .. } => return None,
            Location::Partial(reason) => Place::Marker(Marker::Partial(reason as u32)),
            Location::Elided => Place::Marker(Marker::Elided),
            Location::Unsampled => Place::Marker(Marker::Unsampled),
            Location::UnplacedSystemTime => Place::Marker(Marker::UnplacedSystemTime),
            Location::UnplacedWait => Place::Marker(Marker::UnplacedWait),
            Location::StartAndExit => Place::Marker(Marker::StartAndExit),
        })
    }

    fn place_in(&mut self, key: ModuleKey, address: u64) -> Option<Place> {
        let module = self.numbers.module(key)?;
        Some(Place::Code { module, address })
    }

    fn generated_code(&mut self) -> &FxHashMap<u64, ModuleKey> {
        self.generated.get_or_insert_with(|| {
            let nodes = self.image.threads.iter().flat_map(|thread| &thread.nodes);
            let addresses = nodes.filter_map(|node| match node.location {
                Location::Unmapped { address } => Some(address),
                _ => None,
            });
            PerfMap::of(self.process, self.image).modules(addresses)
        })
    }

    fn kept_function(&mut self, module: u32, address: u64) -> Option<ModuleKey> {
        let found = self.image.modules.get(module as usize);
        let found = found.filter(|found| !found.code_names.is_empty())?;
        let functions = self.pathless.entry(module).or_insert_with(|| {
            let nodes = self.image.threads.iter().flat_map(|thread| &thread.nodes);
            PerfMap::of_module(found).modules(nodes.filter_map(|node| match node.location {
                Location::Code {
                    module: other,
                    address,
                } if other == module => Some(address),
                _ => None,
            }))
        });
        functions.get(&address).cloned()
    }

    /// The job's node for the path that a link stands for. Our runtime's frames are left out.
    fn follow_link(&mut self, mut link: Location) -> NodeId {
        /// Bounds a ring of links in a damaged file.
        const MOST_LINKS: usize = 16;
        let mut path = Vec::new();
        for _ in 0..MOST_LINKS {
            let Location::Link { thread, node } = link else {
                break;
            };
            let thread = &self.image.threads[thread as usize];
            if node as usize >= thread.nodes.len() {
                break;
            }
            path.extend(thread.path_to_root(node).map(|node| node.location));
            link = path.last().copied().unwrap_or(Location::Root);
        }
        path.retain(|location| !self.has_flag(*location, ModuleFlags::RUNTIME));
        path.into_iter()
            .rev()
            .fold(NodeId::ROOT, |parent, location| {
                let place = self.place(location);
                place
                    .and_then(|place| self.numbers.child(parent, place))
                    .unwrap_or(parent)
            })
    }

    fn has_flag(&self, location: Location, flag: ModuleFlags) -> bool {
        let Location::Code { module, .. } = location else {
            return false;
        };
        self.image
            .modules
            .get(module as usize)
            .is_some_and(|module| module.flags.contains(flag))
    }

    /// A path that the job's tree lacks, as in a file that has grown, ends at its last known frame.
    fn map_nodes(&mut self, thread: &profile::Thread) -> Vec<Mapped> {
        let mut mapped = Vec::with_capacity(thread.nodes.len());
        mapped.push(Mapped {
            for_children: NodeId::ROOT,
            for_values: NodeId::ROOT,
            wrapper: None,
        });
        for (index, node) in thread.nodes.iter().enumerate().skip(1) {
            let outer: Mapped = mapped[node.parent as usize];
            let parent = match node.location {
                Location::Link { .. } => self.follow_link(node.location),
                _ => outer.for_children,
            };
            let place = self.place(node.location);
            // Our wrappers read the clock, which the program must not seem to do.
            let is_runtime = self.has_flag(node.location, ModuleFlags::RUNTIME)
                || outer.wrapper.is_some() && self.has_flag(node.location, ModuleFlags::VDSO);
            let mut child = |place: Option<Place>| {
                place
                    .and_then(|place| self.numbers.child(parent, place))
                    .unwrap_or(parent)
            };
            mapped.push(if is_runtime {
                let wrapper = outer.wrapper.or(place);
                let is_latest = thread
                    .latest
                    .is_some_and(|(latest, _)| latest as usize == index);
                let ends_a_stack = is_latest
                    || node.samples > 0
                    || thread.values(index).iter().any(|&value| value > 0);
                Mapped {
                    for_children: parent,
                    for_values: child(wrapper.filter(|_| ends_a_stack)),
                    wrapper,
                }
            } else {
                let id = child(place);
                Mapped {
                    for_children: id,
                    for_values: id,
                    wrapper: None,
                }
            });
        }
        mapped
    }

    fn add(&mut self, thread: &profile::Thread, detail: Detail, profile: &mut ThreadProfile) {
        let mapped = self.map_nodes(thread);
        let cost = |node: usize, metric: usize, value: u64| {
            let metric = self.metrics[metric].filter(|_| (1..LARGEST_VALUE).contains(&value))?;
            Some(Cost {
                node: mapped[node].for_values,
                metric,
                value,
            })
        };
        for (index, node) in thread.nodes.iter().enumerate() {
            let values = thread.values(index).iter().enumerate();
            profile
                .costs
                .extend(values.filter_map(|(metric, &value)| cost(index, metric, value)));
            if node.samples > 0 {
                profile
                    .samples
                    .push((mapped[index].for_values, node.samples.into()));
            }
        }
        // What a wrapper counts belongs to its caller.
        profile.costs.extend(thread.counted.iter().filter_map(|it| {
            let cost = cost(it.node as usize, it.metric, it.value)?;
            let node = mapped[it.node as usize].for_children;
            Some(Cost { node, ..cost })
        }));
        if detail == Detail::WithTraces {
            profile.trace.extend(thread.trace().filter_map(|record| {
                Some(TraceEntry {
                    time_ns: record.time_ns,
                    cost: cost(record.node as usize, record.metric, record.value)?,
                })
            }));
            let traced = (self.image.metrics.iter()).position(|it| it.name == profile::mpi::TRACED);
            profile
                .trace
                .extend(thread.mpi.trace.iter().filter_map(|call| {
                    Some(TraceEntry {
                        time_ns: call.end_ns,
                        cost: cost(call.node as usize, traced?, call.end_ns - call.start_ns)?,
                    })
                }));
            if !thread.mpi.trace.is_empty() {
                profile.trace.sort_by_key(|entry| entry.time_ns);
            }
        }
        if let Some((node, time_ns)) = thread.latest {
            let path = std::iter::successors(Some(node as usize), |&index| {
                Some(thread.nodes[index].parent as usize)
            });
            let steps = path.take_while(|&index| index != 0).map(|index| {
                let id = if index == node as usize {
                    mapped[index].for_values
                } else {
                    mapped[index].for_children
                };
                (id, thread.nodes[index].entered_ns)
            });
            // Of the frames that became one node, the outermost is that node's own.
            let kept = steps.coalesce(|inner, outer| {
                if inner.0 == outer.0 {
                    Ok(outer)
                } else {
                    Err((inner, outer))
                }
            });
            let entered_ns = kept
                .filter(|step| step.0 != NodeId::ROOT)
                .map(|step| step.1)
                .collect();
            profile.latest = Some(Latest {
                node: mapped[node as usize].for_values,
                time_ns,
                entered_ns,
            });
        }
    }
}
