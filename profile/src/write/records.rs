//! The chunks that describe a run: images, metrics, modules and notes.

use core::sync::atomic::AtomicU64;

use super::file::Chunk;
use super::{ProfileFile, WriteError};
use crate::layout::{
    ChunkKind, FRAME_OF_PYTHON, FrameRecord, IMAGE_FROM_LAUNCHER, IMAGE_TRACED, ImageRecord,
    MetricRecord, ModuleRecord, NoteRecord, Record,
};
use crate::{Combine, MetricFlags, ModuleFlags, NoteKind, Quantity, Rate, Unit, wall_clock_ns};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageId(pub(super) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CountedMetricId(pub u32);

pub struct NewCountedMetric<'a> {
    pub name: &'a str,
    pub unit: Unit,
    pub combine: Combine,
    /// 1 if it is exact.
    pub period: u64,
    pub is_auxiliary: bool,
}

/// A function that no module's symbols will name.
pub struct NewFrame<'a> {
    pub name: &'a [u8],
    /// Empty if it has no source.
    pub file: &'a [u8],
    pub first_line: u32,
}

/// A program that the process runs. Each exec starts another.
pub struct NewImage<'a, Arguments, Settings> {
    pub executable: &'a [u8],
    pub working_directory: &'a [u8],
    pub arguments: Arguments,
    /// The `HPRUN_NAME=value` variables in force.
    pub settings: Settings,
    /// Written by `hprun` for the program that it is about to exec.
    pub from_launcher: bool,
    pub traced: bool,
}

pub struct NewMetric<'a> {
    /// The event that is measured.
    pub name: &'a str,
    /// The event that the user asked for, if this one was substituted for it.
    pub requested: Option<&'a str>,
    pub quantity: Quantity,
    pub rate: Rate,
    pub flags: MetricFlags,
}

#[derive(Default)]
pub struct NewModule<'a> {
    pub path: &'a [u8],
    pub build_id: &'a [u8],
    /// A run-time address minus this is the link-time address.
    pub load_bias: u64,
    /// The run-time addresses that it covers.
    pub start: u64,
    pub end: u64,
    /// These two notice a change to a file that has no build id. Zero when not known.
    pub file_size: u64,
    pub modified_ns: u64,
    /// Takes their place if that file is deleted already.
    pub loaded_hash: u32,
    pub flags: ModuleFlags,
}

impl ProfileFile {
    pub fn add_image<'a, Arguments, Settings>(
        &self,
        image: NewImage<'a, Arguments, Settings>,
    ) -> Result<ImageId, WriteError>
    where
        Arguments: Iterator<Item = &'a [u8]> + Clone,
        Settings: Iterator<Item = &'a [u8]> + Clone,
    {
        let record = ImageRecord {
            started_ns: wall_clock_ns(),
            argument_count: image.arguments.clone().count() as u32,
            flags: u32::from(image.from_launcher) * IMAGE_FROM_LAUNCHER
                + u32::from(image.traced) * IMAGE_TRACED,
        };
        let places = [image.executable, image.working_directory].into_iter();
        let strings = places.chain(image.arguments).chain(image.settings);
        let chunk = self.add_record(ChunkKind::Image, 0, record, strings)?;
        Ok(ImageId(chunk.id))
    }

    /// Adds the image's next column of values. All come before its first thread.
    pub fn add_metric(
        &self,
        image: ImageId,
        metric: &NewMetric,
    ) -> Result<&MetricRecord, WriteError> {
        let (period, frequency) = match metric.rate {
            Rate::Period(period) => (period, 0),
            Rate::Frequency(frequency) => (0, frequency),
        };
        let record = MetricRecord {
            period,
            frequency,
            quantity: metric.quantity as u8,
            unit: metric.quantity.unit() as u8,
            combine: Combine::Sum as u8,
            reserved: 0,
            flags: metric.flags.bits().into(),
        };
        let names = [metric.name, metric.requested.unwrap_or("")].map(str::as_bytes);
        let chunk = self.add_record(ChunkKind::Metric, image.0, record, names.into_iter())?;
        // SAFETY: the record was just written there, and stays mapped while `self` is borrowed.
        Ok(unsafe { &*chunk.payload.cast() })
    }

    /// May come at any time after the image's sampled metrics, and takes no room in its nodes.
    pub fn add_counted_metric(
        &self,
        image: ImageId,
        metric: &NewCountedMetric,
    ) -> Result<CountedMetricId, WriteError> {
        let mut flags = MetricFlags::WRAPPERS;
        flags.set(MetricFlags::AUXILIARY, metric.is_auxiliary);
        let record = MetricRecord {
            period: metric.period,
            frequency: 0,
            quantity: Quantity::Counted as u8,
            unit: metric.unit as u8,
            combine: metric.combine as u8,
            reserved: 0,
            flags: flags.bits().into(),
        };
        let names = [metric.name.as_bytes(), b""].into_iter();
        let chunk = self.add_record(ChunkKind::Metric, image.0, record, names)?;
        Ok(CountedMetricId(chunk.id))
    }

    /// Returns the id that `Location::Named` names the frame by.
    pub fn add_frame(&self, image: ImageId, frame: &NewFrame) -> Result<u32, WriteError> {
        self.add_flagged_frame(image, frame, 0)
    }

    /// As `add_frame`, for one that the next native frame in a stack interprets.
    pub fn add_python_frame(&self, image: ImageId, frame: &NewFrame) -> Result<u32, WriteError> {
        self.add_flagged_frame(image, frame, FRAME_OF_PYTHON)
    }

    fn add_flagged_frame(
        &self,
        image: ImageId,
        frame: &NewFrame,
        flags: u32,
    ) -> Result<u32, WriteError> {
        let record = FrameRecord {
            first_line: frame.first_line,
            flags,
        };
        let strings = [frame.name, frame.file].into_iter();
        Ok(self
            .add_record(ChunkKind::Frame, image.0, record, strings)?
            .id)
    }

    /// Adds the next part of the text of a `perf-PID.map`.
    pub fn add_code_names(&self, image: ImageId, text: &[u8]) -> Result<(), WriteError> {
        self.add_record(ChunkKind::CodeNames, image.0, (), [text].into_iter())?;
        Ok(())
    }

    /// The same for a module's functions, at their link-time addresses.
    pub fn add_module_names(&self, module: u32, text: &[u8]) -> Result<(), WriteError> {
        self.add_record(ChunkKind::CodeNames, module, (), [text].into_iter())?;
        Ok(())
    }

    /// Returns the id that `Location::Code` names the module by.
    pub fn add_module(&self, image: ImageId, module: &NewModule) -> Result<u32, WriteError> {
        let record = ModuleRecord {
            load_bias: module.load_bias,
            start: module.start,
            end: module.end,
            file_size: module.file_size,
            modified_ns: module.modified_ns,
            flags: module.flags.bits(),
            loaded_hash: module.loaded_hash,
        };
        let strings = [module.path, module.build_id].into_iter();
        let chunk = self.add_record(ChunkKind::Module, image.0, record, strings)?;
        Ok(chunk.id)
    }

    /// Leaves a sentence for whoever reads the profile.
    pub fn add_note(&self, kind: NoteKind, text: &[u8]) -> Result<(), WriteError> {
        let record = NoteRecord {
            time_ns: wall_clock_ns(),
            kind: kind as u32,
            reserved: 0,
        };
        self.add_record(ChunkKind::Note, 0, record, [text].into_iter())?;
        Ok(())
    }

    /// Adds a chunk of zeros, for its writer to fill in as the run goes on.
    pub fn add_words(
        &self,
        kind: ChunkKind,
        image: ImageId,
        count: usize,
    ) -> Result<&[AtomicU64], WriteError> {
        self.append_words(kind, image.0, count)
    }

    pub(super) fn append_words(
        &self,
        kind: ChunkKind,
        owner: u32,
        count: usize,
    ) -> Result<&[AtomicU64], WriteError> {
        let chunk = self.append(kind, owner, count * size_of::<u64>(), |_| ())?;
        // SAFETY: the payload is aligned and that long, and stays mapped while `self` is borrowed.
        Ok(unsafe { core::slice::from_raw_parts(chunk.payload.cast(), count) })
    }

    /// Adds a chunk that holds a record and then strings, each after its length.
    pub(super) fn add_record<'a, R: Record>(
        &self,
        kind: ChunkKind,
        owner: u32,
        record: R,
        strings: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> Result<Chunk, WriteError> {
        let string_bytes: usize = strings.clone().map(|string| 4 + string.len()).sum();
        self.append(kind, owner, size_of::<R>() + string_bytes, |payload| {
            let (start, mut rest) = payload.split_at_mut(size_of::<R>());
            // SAFETY: `start` is exactly as long as the record.
            unsafe { start.as_mut_ptr().cast::<R>().write_unaligned(record) };
            for string in strings {
                let Some(place) = rest.split_off_mut(..4 + string.len()) else {
                    return;
                };
                place[..4].copy_from_slice(&(string.len() as u32).to_le_bytes());
                place[4..].copy_from_slice(string);
            }
        })
    }
}
