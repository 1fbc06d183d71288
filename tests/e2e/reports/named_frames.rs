//! Frames and metrics that the profile itself names.

use std::ffi::CString;
use std::fs;

use hprun_profile::{
    Combine, Identity, Location, NewFrame, NewImage, NewProcess, ProfileFile, Unit,
};

use super::{Rows, hpprof};
use crate::support::*;

tests![frames_links_and_counted_metrics_reach_reports_and_merged_files,];

/// Each of two processes has a worker that continues its first thread's path.
fn frames_links_and_counted_metrics_reach_reports_and_merged_files() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.join("run")).unwrap();
    for (pid, bytes) in [(5_000_001, 3_000_000), (5_000_002, 5_000_000)] {
        let path = scratch.join(format!("run/{pid}.hprun"));
        let file = Box::new(ProfileFile::closed());
        let process = NewProcess {
            identity: Identity {
                pid,
                ..Identity::default()
            },
            parent_pid: 1,
            host: b"node",
            experiment: [1; 16],
            rank: None,
        };
        file.create(&CString::new(path.to_str().unwrap()).unwrap(), &process)
            .unwrap();
        let image = NewImage {
            executable: b"app",
            working_directory: b"/",
            arguments: [&b"app"[..]].into_iter(),
            settings: std::iter::empty(),
            from_launcher: false,
            traced: false,
        };
        let image = file.add_image(image).unwrap();
        let at = |name: &str, line| {
            let frame = NewFrame {
                name: name.as_bytes(),
                file: b"solve.py",
                first_line: line - 1,
            };
            let frame = file.add_frame(image, &frame).unwrap();
            Location::Named { frame, line }
        };
        let [mut first, mut worker] =
            [pid, pid + 10].map(|tid| file.add_thread(image, 0, tid, 1).unwrap());
        let opener = first.add_node(0, at("solve", 7)).unwrap();
        let link = worker.add_node(0, first.link_to(opener)).unwrap();
        let leaf = worker.add_node(link.index(), at("step", 21)).unwrap();
        for (name, combine) in [("moved", Combine::Sum), ("held", Combine::Peak)] {
            let metric = hprun_profile::NewCountedMetric {
                name,
                unit: Unit::Bytes,
                combine,
                period: 1,
                is_auxiliary: false,
            };
            let metric = file.add_counted_metric(image, &metric).unwrap();
            worker.add_values(leaf.index(), &[metric]).unwrap()[0].set(bytes);
        }
        file.header()
            .unwrap()
            .set_exited(0, hprun_profile::wall_clock_ns());
    }

    hpprof(&scratch, "merge run");
    for input in ["run", "run.hpprof"] {
        for (event, bytes) in [("moved", 8_000_000), ("held", 5_000_000)] {
            let folded = Profile::at(scratch.join(input)).folded_with(&["-e", event]);
            assert_eq!(
                folded.stacks,
                [(vec!["solve".into(), "step".into()], bytes)]
            );
        }
        let lines = Rows::of(hpprof(
            &scratch,
            &format!("report --view lines --format json {input}"),
        ));
        assert_eq!(lines.with("line", 21)["file"], "solve.py");
        let report = hpprof(&scratch, &format!("report {input}"));
        assert!(report.stdout.contains("8.00 MB"), "{report}");
    }
}
