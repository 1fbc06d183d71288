//! Writes seeded random profiles and reads them back: whole, cut short, damaged and while growing.

use std::ffi::CString;
use std::fs;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use hprun_profile::*;

const NEXT_COPY: Outlook = Outlook::NextCopy { interval_ms: 250 };
const METRICS: usize = 2;
const RANK: Rank = Rank {
    world: 1,
    rank: 5,
    size: Some(8),
    local_rank: None,
};

struct Fixture {
    file: Box<ProfileFile>,
    path: PathBuf,
    image: ImageId,
    module: u32,
    _folder: tempfile::TempDir,
}

#[derive(Debug, Default, PartialEq)]
struct Tree {
    /// Each node's parent, location and values.
    nodes: Vec<(u32, Location, [u64; METRICS])>,
    trace: Vec<TraceRecord>,
}

impl Fixture {
    fn new() -> Self {
        Self::opened_by(|file, path| file.create(path, &new_process()).unwrap())
    }

    /// The file at `path` is the mirror's copy.
    fn in_memory() -> (Self, Mirror) {
        let memory = Arc::new(tempfile::tempfile().unwrap());
        memory.set_len(1 << 30).unwrap();
        let mut mirror = Mirror::new(Arc::clone(&memory)).unwrap();
        let fixture = Self::opened_by(|file, path| {
            file.open_in_memory(memory.as_fd(), &new_process()).unwrap();
            mirror.create(path).unwrap();
        });
        (fixture, mirror)
    }

    fn opened_by(open: impl FnOnce(&ProfileFile, &CString)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("test.hprun");
        let file = Box::new(ProfileFile::closed());
        open(&file, &c_string(&path));
        let image = add_image(&file, "first");
        for quantity in [Quantity::CpuTime, Quantity::Events] {
            let metric = NewMetric {
                name: "CPUTIME",
                requested: Some("cycles"),
                quantity,
                rate: Rate::Frequency(200),
                flags: MetricFlags::PERF_EVENT,
            };
            file.add_metric(image, &metric).unwrap();
        }
        let module = NewModule {
            path: b"/lib/\xff.so",
            build_id: b"\x01\x02",
            ..NewModule::default()
        };
        let module = file.add_module(image, &module).unwrap();
        Self {
            file,
            path,
            image,
            module,
            _folder: folder,
        }
    }

    /// Returns what a reader should find.
    fn add_random_thread(&self, random: &mut Rng, node_count: u32) -> Tree {
        let mut writer = self.file.add_thread(self.image, METRICS, 7, 1).unwrap();
        let mut tree = Tree::default();
        let mut time_ns = 1_700_000_000_000_000_000;
        for index in 1..=node_count {
            let (parent, address) = (random.u32(..index), random.u64(..));
            let code = |module| Location::Code { module, address };
            let (written, read) = match random.u8(..8) {
                0 => (Location::Unmapped { address }, None),
                1 => (Location::Partial(Break::NoProgress), None),
                2 => (Location::Unsampled, None),
                _ => (code(self.module), Some(code(0))),
            };
            let node = writer.add_node(parent, written).unwrap();
            let values = [(); METRICS].map(|()| random.u64(..1 << 40) >> random.u32(..40));
            for (metric, value) in values.into_iter().enumerate() {
                node.add(metric, value);
                time_ns += 1000 * random.u64(..10_000);
                let record = TraceRecord {
                    time_ns,
                    node: index,
                    metric,
                    value,
                };
                writer.add_trace(record).unwrap();
                tree.trace.push(record);
            }
            tree.nodes.push((parent, read.unwrap_or(written), values));
        }
        tree
    }

    fn bytes(&self) -> Vec<u8> {
        self.file.trim().unwrap();
        fs::read(&self.path).unwrap()
    }
}

fn c_string(path: &std::path::Path) -> CString {
    CString::new(path.as_os_str().as_bytes()).unwrap()
}

fn new_process() -> NewProcess<'static> {
    NewProcess {
        identity: Identity::of_this_process(),
        parent_pid: 1,
        host: b"node17",
        experiment: [9; 16],
        rank: Some(RANK),
    }
}

fn add_image(file: &ProfileFile, name: &str) -> ImageId {
    let image = NewImage {
        executable: b"/bin/app",
        working_directory: b"/",
        arguments: [name.as_bytes(), b""].into_iter(),
        settings: [&b"HPRUN_X=1"[..]].into_iter(),
        from_launcher: false,
        traced: true,
    };
    file.add_image(image).unwrap()
}

fn trees(process: &Process) -> Vec<Tree> {
    let tree = |thread: &Thread| {
        let nodes = thread.nodes.iter().enumerate().skip(1);
        let values =
            |index| std::array::from_fn(|metric| *thread.values(index).get(metric).unwrap_or(&0));
        Tree {
            nodes: nodes
                .map(|(i, node)| (node.parent, node.location, values(i)))
                .collect(),
            trace: thread.trace().collect(),
        }
    };
    let threads = process.images.iter().flat_map(|image| &image.threads);
    threads.map(tree).collect()
}

#[test]
fn what_is_written_is_read_back() {
    for seed in 0..20 {
        let random = &mut Rng::with_seed(seed);
        let (fixture, mut mirror) = match (seed % 2, Fixture::in_memory()) {
            (0, _) => (Fixture::new(), None),
            (_, (fixture, mirror)) => (fixture, Some(mirror)),
        };
        let mut expected = Vec::new();
        for _ in 0..random.usize(1..5) {
            let node_count = random.u32(..30_000) >> random.u32(..12);
            expected.push(fixture.add_random_thread(random, node_count));
            if let Some(mirror) = &mut mirror {
                let copy = mirror.copy(NEXT_COPY).unwrap();
                mirror.release(copy);
            }
        }
        let process = Process::read(&fixture.path).unwrap();
        assert_eq!(process.damage, None, "seed {seed}");
        assert!(trees(&process) == expected, "seed {seed}");
        assert_eq!(
            (process.rank, process.host.as_str()),
            (Some(RANK), "node17")
        );
        assert_eq!(process.command(), ["first", ""]);
        assert_eq!(process.images[0].settings, ["HPRUN_X=1"]);
        assert_eq!(
            process.images[0].metrics[0].requested.as_deref(),
            Some("cycles")
        );
        assert_eq!(process.liveness(), Liveness::Alive);
    }
}

#[test]
fn a_file_cut_anywhere_gives_a_prefix_and_says_so() {
    let fixture = Fixture::new();
    let whole = fixture.add_random_thread(&mut Rng::with_seed(1), 60);
    let bytes = fixture.bytes();
    let mut most_nodes = 0;
    for length in 0..bytes.len() {
        let process = match Process::parse(&bytes[..length]) {
            Err(ReadError::TooShort) if length < 256 => continue,
            result => result.unwrap(),
        };
        assert!(process.damage.is_some(), "cut at {length}");
        for tree in trees(&process) {
            assert!(whole.nodes.starts_with(&tree.nodes), "cut at {length}");
            assert!(tree.nodes.len() >= most_nodes, "cut at {length}");
            most_nodes = tree.nodes.len();
        }
    }
    assert_eq!(most_nodes, whole.nodes.len());
}

#[test]
fn a_damaged_file_gives_a_sound_tree_no_larger_than_itself() {
    let fixture = Fixture::new();
    let random = &mut Rng::with_seed(2);
    fixture.add_random_thread(random, 40);
    fixture.add_random_thread(random, 10);
    let whole = fixture.bytes();
    let mut noticed = 0;
    for _ in 0..5000 {
        let mut bytes = whole.clone();
        for _ in 0..random.usize(1..6) {
            let word = [0, 1, u32::MAX, 1 << 29, random.u32(..)][random.usize(..5)];
            bytes[random.usize(3..whole.len() / 4) * 4..][..4].copy_from_slice(&word.to_le_bytes());
        }
        let process = Process::parse(&bytes).unwrap();
        noticed += usize::from(process.damage.is_some());
        for tree in trees(&process) {
            assert!(tree.nodes.len() + tree.trace.len() < bytes.len() / 3);
            assert!(
                tree.nodes
                    .iter()
                    .zip(1..)
                    .all(|(node, index)| node.0 < index)
            );
            assert!(
                tree.trace
                    .iter()
                    .all(|record| record.node as usize <= tree.nodes.len())
            );
        }
    }
    assert!(noticed > 1000, "{noticed}");
}

#[test]
fn threads_write_at_once_while_the_file_is_read() {
    let fixture = Fixture::new();
    let file = &*fixture.file;
    std::thread::scope(|scope| {
        let write = |tid| {
            // A writer gives up on a lock that is held for long, as it may be on a busy machine.
            fn patiently<T>(mut step: impl FnMut() -> Result<T, WriteError>) -> T {
                std::iter::repeat_with(&mut step)
                    .find(|it| !matches!(it, Err(WriteError::Busy)))
                    .unwrap()
                    .unwrap()
            }
            let mut writer = patiently(|| file.add_thread(fixture.image, METRICS, tid, 1));
            for parent in 0..20_000 {
                patiently(|| {
                    writer.add_node(
                        parent,
                        Location::Unmapped {
                            address: tid.into(),
                        },
                    )
                });
            }
        };
        let writers = [1, 2, 3].map(|tid| scope.spawn(move || write(tid)));
        loop {
            let is_done = writers.iter().all(|writer| writer.is_finished());
            let process = Process::read(&fixture.path).unwrap();
            for thread in &process.images[0].threads {
                let own = Location::Unmapped {
                    address: thread.tid.into(),
                };
                let mut nodes = thread.nodes[1..].iter().zip(0..);
                assert!(nodes.all(|(node, parent)| (node.parent, node.location) == (parent, own)));
                assert!(!is_done || thread.nodes.len() == 20_001);
            }
            assert_eq!(process.damage, None);
            if is_done {
                break;
            }
        }
    });
}

#[test]
fn every_copy_of_a_growing_profile_is_whole_and_the_last_says_that_it_is() {
    let (fixture, mut mirror) = Fixture::in_memory();
    let (file, image) = (&*fixture.file, fixture.image);
    let grow = move || {
        let mut writer = file.add_thread(image, METRICS, 7, 1).unwrap();
        for index in 0..20_000 {
            let module = file.add_module(image, &NewModule::default()).unwrap();
            let address = index.into();
            let node = writer.add_node(index, Location::Code { module, address });
            node.unwrap().add(0, 1);
        }
    };
    let mut copy = |outlook| {
        mirror.copy(outlook).unwrap();
        let process = Process::parse(&fs::read(&fixture.path).unwrap()).unwrap();
        assert_eq!(process.damage, None);
        process
    };
    std::thread::scope(|scope| {
        let writer = scope.spawn(grow);
        loop {
            let process = copy(NEXT_COPY);
            assert_eq!(
                (process.write_interval_ms, process.has_ended),
                (Some(250), false)
            );
            if writer.is_finished() {
                break;
            }
        }
    });
    let at_ns = wall_clock_ns();
    let last = copy(Outlook::Died { at_ns });
    assert_eq!(
        (last.write_interval_ms, last.liveness()),
        (None, Liveness::Dead)
    );
    assert_eq!(trees(&last)[0].nodes.len(), 20_000);
}

#[test]
fn an_exec_goes_on_with_the_file_and_no_other_process_can() {
    let fixture = Fixture::new();
    let before = fixture.add_random_thread(&mut Rng::with_seed(3), 100);
    let (path, next) = (c_string(&fixture.path), Box::new(ProfileFile::closed()));
    let identity = Identity::of_this_process();
    let namesake = Identity {
        start_ticks: identity.start_ticks + 1,
        ..identity
    };
    assert_eq!(next.create(&path, &new_process()), Err(WriteError::Exists));
    assert_eq!(next.adopt(&path, &namesake), Err(WriteError::NotOurs));

    next.adopt(&path, &identity).unwrap();
    add_image(&next, "second");
    next.header().unwrap().set_exited(3, wall_clock_ns());
    next.trim().unwrap();
    let process = Process::read(&fixture.path).unwrap();
    assert_eq!(
        (process.command()[0].as_str(), process.exit_status),
        ("second", Some(3))
    );
    assert_eq!(trees(&process), [before]);
}

#[test]
fn a_steady_trace_takes_under_twelve_bytes_a_sample() {
    let fixture = Fixture::new();
    let mut writer = fixture
        .file
        .add_thread(fixture.image, METRICS, 7, 1)
        .unwrap();
    let samples = 200_000;
    for sample in 0..samples {
        let (time_ns, node) = (sample * 5_064_935, sample as u32 % 100_000);
        writer
            .add_trace(TraceRecord {
                time_ns,
                node,
                metric: 0,
                value: 5_064_935,
            })
            .unwrap();
    }
    assert!(fixture.bytes().len() < 12 * samples as usize);
}

#[test]
fn frames_links_and_any_number_of_counted_metrics_are_read_back() {
    let fixture = Fixture::new();
    let (file, image) = (&*fixture.file, fixture.image);
    let [mut opener, mut worker] =
        [7, 8].map(|tid| file.add_thread(image, METRICS, tid, 1).unwrap());
    let frame = NewFrame {
        name: b"Solver.step",
        file: b"solve.py",
        first_line: 10,
    };
    let frame = file.add_frame(image, &frame).unwrap();
    let step = opener
        .add_node(0, Location::Named { frame, line: 12 })
        .unwrap();
    let link = worker.add_node(0, opener.link_to(step)).unwrap();
    for number in 0..100 {
        let metric = hprun_profile::NewCountedMetric {
            name: &format!("m{number}"),
            unit: Unit::Bytes,
            combine: Combine::Peak,
            period: 1,
            is_auxiliary: false,
        };
        let metric = file.add_counted_metric(image, &metric).unwrap();
        worker.add_values(link.index(), &[metric]).unwrap()[0].set(number);
    }
    for part in ["10 2 fi", "rst\n"] {
        file.add_code_names(image, part.as_bytes()).unwrap();
    }

    let process = Process::parse(&fixture.bytes()).unwrap();
    assert_eq!(process.damage, None);
    let image = &process.images[0];
    let locations = [0, 1].map(|thread| image.threads[thread].nodes[1].location);
    assert_eq!(
        locations,
        [
            Location::Named { frame: 0, line: 12 },
            Location::Link { thread: 0, node: 1 }
        ]
    );
    assert_eq!(
        (&*image.frames[0].name, &*image.frames[0].file),
        ("Solver.step", "solve.py")
    );
    let last = image.threads[1].counted[99];
    let metric = &image.metrics[last.metric];
    assert_eq!((last.node, last.value, &*metric.name), (1, 99, "m99"));
    assert_eq!((metric.unit, metric.combine), (Unit::Bytes, Combine::Peak));
    assert_eq!(image.code_names, b"10 2 first\n");
}

#[test]
fn an_unknown_chunk_is_passed_over_only_if_it_is_optional() {
    let fixture = Fixture::new();
    let offset = fixture.bytes().len();
    fixture.file.add_code_names(fixture.image, b"x").unwrap();
    let tree = fixture.add_random_thread(&mut Rng::with_seed(4), 20);
    let mut bytes = fixture.bytes();
    for (kind, is_damage) in [(9999u32, false), (255, true)] {
        bytes[offset..][..4].copy_from_slice(&kind.to_le_bytes());
        let process = Process::parse(&bytes).unwrap();
        assert_eq!(process.damage.is_some(), is_damage);
        assert!(trees(&process)[0] == tree);
    }
}

#[test]
fn a_newer_version_and_a_strange_file_are_refused() {
    let mut bytes = Fixture::new().bytes();
    bytes[8] = FORMAT_VERSION as u8 + 1;
    let refusal = Process::parse(&bytes).unwrap_err().to_string();
    assert!(refusal.contains("format version 3"), "{refusal}");
    assert!(matches!(
        Process::parse(b"hello"),
        Err(ReadError::NotAProfile)
    ));
}

/// Built byte by byte from `FORMAT.md`, so that neither the writer nor the reader can drift from it.
#[test]
fn version_1_is_read_as_its_document_says() {
    let mut bytes = vec![0; 256 + 64 * 8];
    let mut put =
        |offset: usize, field: &[u8]| bytes[offset..][..field.len()].copy_from_slice(field);
    put(0, b"\x89HPRUN\r\n\x01\0\0\0\x06\0\0\0\0\x03");
    put(52, &[42, 0, 0, 0, 41, 0, 0, 0, 3]);
    put(112, &[5, 0, 0, 0, 8, 0, 0, 0, 255, 255, 255, 255, 1]);
    put(128, b"node17");
    // Each chunk's offset, kind, length, owner and count, then the fields of its payload.
    let mut chunk = |offset, header: [u32; 4], fields: &[(usize, &[u8])]| {
        put(offset, header.map(u32::to_le_bytes).as_flattened());
        fields
            .iter()
            .for_each(|(at, field)| put(offset + 16 + at, field));
    };
    chunk(
        256,
        [1, 64, 0, 0],
        &[
            (8, &[1]),
            (12, &[2]),
            (16, b"\x02\0\0\0/a\0\0\0\0\x01\0\0\0a"),
        ],
    );
    chunk(
        320,
        [2, 64, 4, 0],
        &[(8, &[200]), (20, &[3]), (24, b"\x07\0\0\0CPUTIME")],
    );
    chunk(
        384,
        [3, 64 * 2, 4, 0],
        &[(40, &[1]), (48, b"\x02\0\0\0/a\x01\0\0\0\x77")],
    );
    chunk(
        512,
        [5, 64 * 3, 4, 0],
        &[(0, &[9]), (44, &[43]), (72, &[2]), (120, b"worker")],
    );
    chunk(
        704,
        [6, 64, 8, 1],
        &[(0, &[16]), (8, &[6]), (16, &[9]), (24, &[99])],
    );
    bytes.extend([7, 64, 8, 11].map(u32::to_le_bytes).as_flattened());
    bytes.extend([5, 0, 0, 0, 0, 0, 0, 0, 2, 16, 20]);
    bytes.resize(832, 0);

    let process = Process::parse(&bytes).unwrap();
    assert_eq!((process.damage, process.rank), (None, Some(RANK)));
    assert_eq!(
        (
            process.identity.pid,
            process.parent_pid,
            process.exit_status
        ),
        (42, 41, Some(3))
    );
    let image = &process.images[0];
    assert_eq!(
        (process.command(), image.traced),
        (&["a".to_owned()][..], true)
    );
    assert_eq!(image.metrics[0].rate, Rate::Frequency(200));
    assert_eq!(image.modules[0].build_id, [0x77]);
    let thread = &image.threads[0];
    assert_eq!(
        (
            thread.tid,
            thread.samples,
            thread.partial,
            thread.name.as_str()
        ),
        (43, 9, 2, "worker")
    );
    let expected = Tree {
        nodes: vec![(
            0,
            Location::Code {
                module: 0,
                address: 16,
            },
            [99, 0],
        )],
        trace: vec![TraceRecord {
            time_ns: 7000,
            node: 1,
            metric: 0,
            value: 10,
        }],
    };
    assert_eq!(trees(&process), [expected]);
}

#[test]
fn a_wait_that_never_ended_is_charged_up_to_the_last_sign_of_life() {
    let fixture = Fixture::new();
    let image = add_image(&fixture.file, "sleeper");
    let metric = NewMetric {
        name: "REALTIME",
        requested: None,
        quantity: Quantity::OffCpuTime,
        rate: Rate::Period(1),
        flags: MetricFlags::WRAPPERS,
    };
    fixture.file.add_metric(image, &metric).unwrap();
    let now_ns = wall_clock_ns();
    let mut writer = fixture.file.add_thread(image, 1, 7, now_ns).unwrap();
    let node = writer
        .add_node(0, Location::Unmapped { address: 1 })
        .unwrap();
    writer.set_latest(node, now_ns);
    writer.record().waiting_since_ns.store(now_ns, Relaxed);
    fixture.file.header().unwrap().set_exited(0, now_ns + 500);
    let process = Process::read(&fixture.path).unwrap();
    assert_eq!(process.images[1].threads[0].values(1), [500]);
}
