//! What `hprun` says on stderr.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::Duration;

use crate::membership::Membership;

pub const BAD_REQUEST: i32 = 2;
pub const NOT_EXECUTABLE: i32 = 126;
pub const NOT_FOUND: i32 = 127;

/// Why the program was not started.
#[derive(Debug)]
pub struct Refusal {
    pub status: i32,
    pub text: String,
}

impl From<String> for Refusal {
    fn from(text: String) -> Self {
        let status = BAD_REQUEST;
        Self { status, text }
    }
}

impl Refusal {
    /// Returns the exit status.
    pub fn tell(&self, place: &Membership) -> i32 {
        if place.has_peers() {
            // Most launchers end the job when rank 0 fails, and then it alone has spoken.
            if place.rank.is_some_and(|rank| rank.rank > 0) {
                sleep(Duration::from_millis(500));
            }
            say_once_on_node(place, &self.text);
        } else {
            say(&self.text);
        }
        self.status
    }
}

/// Set where nobody asked for the program to be measured.
pub static IS_SILENT: AtomicBool = AtomicBool::new(false);

/// One write, so that the lines of several ranks do not mingle.
pub fn say(text: &str) {
    if !IS_SILENT.load(Relaxed) {
        let _ = io::stderr().write_all(format!("hprun: {text}\n").as_bytes());
    }
}

/// For when the job has no directory in which to agree who speaks. An abstract socket's name is a
/// lock that leaves nothing behind, so it can never silence a later job.
pub fn say_once_on_node(place: &Membership, text: &str) {
    if IS_SILENT.load(Relaxed) {
        return;
    }
    let name = format!("hprun-{:016x}", place.hash().with(text.as_bytes()).value());
    let lock = SocketAddr::from_abstract_name(name).and_then(|name| UnixDatagram::bind_addr(&name));
    if lock
        .as_ref()
        .is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
    {
        // Exiting at once could have the launcher kill the rank that is about to speak.
        return sleep(Duration::from_millis(100));
    }
    say(text);
    if place.has_peers() {
        sleep(Duration::from_secs(1));
    }
}

/// A user's path or word, with nothing in it that a terminal would act on.
pub fn shown(text: impl AsRef<OsStr>) -> String {
    let mut shown = String::new();
    for character in text.as_ref().to_string_lossy().chars() {
        match character.is_control() {
            true => shown.extend(character.escape_default()),
            false => shown.push(character),
        }
    }
    shown
}

/// The same, as one word of a shell command.
pub fn quoted(text: impl AsRef<OsStr>) -> String {
    let text = shown(text);
    let is_plain = |character: char| character.is_alphanumeric() || "+,-./:=@_".contains(character);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text,
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// An error's text without its number.
pub fn cause(error: &io::Error) -> String {
    let text = error.to_string();
    let words = text.split(" (os error").next().unwrap_or_default();
    words.to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_stays_text() {
        assert_eq!(shown("a\x1b[2J\nö"), r"a\u{1b}[2J\nö");
        assert_eq!(quoted("run-1/x"), "run-1/x");
        assert_eq!(quoted("it's $(x)"), r"'it'\''s $(x)'");
    }
}
