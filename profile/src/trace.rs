//! Trace records: three variable-length integers, each relative to the record before it.

use crate::MAX_METRICS;

/// At `time_ns`, `value` more of a metric was charged to a node. For a time, that is the
/// stretch that ended then.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceRecord {
    /// Kept to the microsecond.
    pub time_ns: u64,
    pub node: u32,
    pub metric: usize,
    pub value: u64,
}

/// Ten bytes for the time, six for node and metric, ten for the value.
pub const LONGEST_RECORD: usize = 26;

/// What the next record is relative to. It starts afresh in each chunk.
#[derive(Clone, Copy, Default)]
pub struct Codec {
    time_us: u64,
    values: [u64; MAX_METRICS],
}

impl Codec {
    pub fn starting_at(time_us: u64) -> Self {
        Self {
            time_us,
            ..Self::default()
        }
    }

    /// Returns how many bytes of `out` it used.
    pub fn encode(&mut self, record: TraceRecord, out: &mut [u8; LONGEST_RECORD]) -> usize {
        let metric = record.metric % MAX_METRICS;
        let elapsed_us = (record.time_ns / 1000).saturating_sub(self.time_us);
        let change = record.value.wrapping_sub(self.values[metric]) as i64;
        self.time_us += elapsed_us;
        self.values[metric] = record.value;

        let place = u64::from(record.node) * MAX_METRICS as u64 + metric as u64;
        let zigzag = (change << 1 ^ change >> 63) as u64;
        let mut length = 0;
        for mut number in [elapsed_us, place, zigzag] {
            while number >= 0x80 {
                out[length] = number as u8 | 0x80;
                number >>= 7;
                length += 1;
            }
            out[length] = number as u8;
            length += 1;
        }
        length
    }

    #[cfg(feature = "std")]
    pub fn decode(&mut self, bytes: &mut &[u8]) -> Option<TraceRecord> {
        let mut next = || {
            let length = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
            let digits = bytes.split_off(..length)?.iter().rev();
            Some(digits.fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
        };
        let (elapsed_us, place, zigzag) = (next()?, next()?, next()?);
        let metric = place as usize % MAX_METRICS;
        self.time_us = self.time_us.checked_add(elapsed_us)?;
        let change = zigzag >> 1 ^ (zigzag & 1).wrapping_neg();
        self.values[metric] = self.values[metric].wrapping_add(change);
        Some(TraceRecord {
            time_ns: self.time_us.checked_mul(1000)?,
            node: u32::try_from(place / MAX_METRICS as u64).ok()?,
            metric,
            value: self.values[metric],
        })
    }
}
