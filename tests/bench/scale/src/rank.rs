//! Writing one generated rank, with the writer that the runtime uses.

use std::ffi::CString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use hprun_profile::{
    FILE_EXTENSION, Identity, Image, ImageId, Location, NewImage, NewMetric, NewModule, NewProcess,
    Process, ProfileFile, Rank, Thread, ThreadWriter, TraceRecord, wall_clock_ns,
};

use crate::{Result, paths};

const RANKS_PER_NODE: u32 = 64;

pub fn write(model: &Process, number: u32, size: u32, folder: &Path) -> Result<()> {
    let path = folder.join(format!("rank-{number}.{FILE_EXTENSION}"));
    let local_rank = number % RANKS_PER_NODE;
    let pid = 10_000 + 16 * local_rank;
    let host = format!("node{:05}", number / RANKS_PER_NODE);
    let process = NewProcess {
        identity: Identity {
            pid,
            ..model.identity
        },
        parent_pid: model.parent_pid,
        host: host.as_bytes(),
        experiment: model.experiment,
        rank: Some(Rank {
            world: 0,
            rank: number,
            size: Some(size),
            local_rank: Some(local_rank),
        }),
    };
    let file = Box::new(ProfileFile::closed());
    file.create(&CString::new(path.into_os_string().into_vec())?, &process)?;
    let delay_ns = wall_clock_ns().saturating_sub(model.started_ns);

    let image = &model.images[model.images.len() - 1];
    let (id, modules) = describe(&file, image)?;
    let mut random = Rng::with_seed(number.into());
    for (tid, thread) in (pid..).zip(&image.threads) {
        let mut writer =
            file.add_thread(id, image.metrics.len(), tid, thread.started_ns + delay_ns)?;
        fill(&mut writer, thread, &modules, delay_ns, &mut random)?;
    }
    let header = file.header().ok_or("the file is closed")?;
    header
        .threads_started
        .store(image.threads.len() as u64, Relaxed);
    header.set_exited(0, model.last_seen_ns + delay_ns);
    Ok(file.trim()?)
}

/// Also gives each module's id.
fn describe(file: &ProfileFile, image: &Image) -> Result<(ImageId, Vec<u32>)> {
    let id = file.add_image(NewImage {
        executable: image.executable.as_os_str().as_bytes(),
        working_directory: image.working_directory.as_os_str().as_bytes(),
        arguments: image.arguments.iter().map(String::as_bytes),
        settings: image.settings.iter().map(String::as_bytes),
        from_launcher: false,
        traced: image.traced,
    })?;
    for metric in &image.metrics {
        file.add_metric(
            id,
            &NewMetric {
                name: &metric.name,
                requested: metric.requested.as_deref(),
                quantity: metric.quantity,
                rate: metric.rate,
                flags: metric.flags,
            },
        )?;
    }
    let mut modules = Vec::new();
    for module in &image.modules {
        modules.push(file.add_module(
            id,
            &NewModule {
                path: module.path.as_os_str().as_bytes(),
                build_id: &module.build_id,
                load_bias: module.load_bias,
                start: module.range.start,
                end: module.range.end,
                file_size: module.file_size,
                modified_ns: module.modified_ns,
                loaded_hash: module.loaded_hash,
                flags: module.flags,
            },
        )?);
    }
    Ok((id, modules))
}

fn fill(
    writer: &mut ThreadWriter,
    model: &Thread,
    modules: &[u32],
    delay_ns: u64,
    random: &mut Rng,
) -> Result<()> {
    let mut new_index = vec![None; model.nodes.len()];
    let mut samples = 0;
    for varied in paths::vary(model, random).iter().skip(1) {
        let real = model.nodes[varied.real];
        let location = match real.location {
            Location::Code { module, address } => Location::Code {
                module: modules[module as usize],
                address,
            },
            other => other,
        };
        let node = writer.add_node(varied.parent as u32, location)?;
        for (metric, &value) in model.values(varied.real).iter().enumerate() {
            node.add(metric, value);
        }
        (0..real.samples).for_each(|_| node.count_sample());
        samples += u64::from(real.samples);
        new_index[varied.real] = Some(node);
    }
    for record in model.trace() {
        if let Some(node) = new_index[record.node as usize] {
            writer.add_trace(TraceRecord {
                time_ns: record.time_ns + delay_ns,
                node: node.index(),
                ..record
            })?;
        }
    }
    if let Some((Some(node), time_ns)) = model
        .latest
        .map(|(node, time_ns)| (new_index[node as usize], time_ns))
    {
        writer.set_latest(node, time_ns + delay_ns);
    }
    writer.record().samples.store(samples, Relaxed);
    writer.record().cpu_ns.store(model.cpu_ns, Relaxed);
    Ok(())
}
