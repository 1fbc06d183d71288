//! The chunks that describe a run: images, metrics, modules and notes.

use super::file::Chunk;
use super::{ProfileFile, WriteError};
use crate::layout::{
    ChunkKind, IMAGE_FROM_LAUNCHER, IMAGE_TRACED, ImageRecord, MetricRecord, ModuleRecord,
    NoteRecord, Record,
};
use crate::{MetricFlags, ModuleFlags, NoteKind, Quantity, Rate, wall_clock_ns};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageId(pub(super) u32);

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
            quantity: metric.quantity as u32,
            flags: metric.flags.bits().into(),
        };
        let names = [metric.name, metric.requested.unwrap_or("")].map(str::as_bytes);
        let chunk = self.add_record(ChunkKind::Metric, image.0, record, names.into_iter())?;
        // SAFETY: the record was just written there, and stays mapped while `self` is borrowed.
        Ok(unsafe { &*chunk.payload.cast() })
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
            reserved: 0,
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
