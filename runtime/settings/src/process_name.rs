use core::fmt::{self, Write};

/// `HOST-PID`, which starts the names of a process's files.
pub struct ProcessName<'a> {
    pub host: &'a [u8],
    pub pid: u32,
}

/// A host name may hold any bytes, and a file name should not.
fn plain_character(byte: &u8) -> char {
    match byte {
        b'.' | b'-' => char::from(*byte),
        _ if byte.is_ascii_alphanumeric() => char::from(*byte),
        _ => '_',
    }
}

impl fmt::Display for ProcessName<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for byte in self.host {
            out.write_char(plain_character(byte))?;
        }
        write!(out, "-{}", self.pid)
    }
}
