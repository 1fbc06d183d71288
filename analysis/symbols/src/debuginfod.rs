//! Files by build id from debuginfod: those in the cache that it shares with gdb, and those of the
//! servers in `DEBUGINFOD_URLS`. The system's library does the asking.

use std::cell::Cell;
use std::env;
use std::ffi::{c_char, c_int, c_long, c_uchar, c_void};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::FromRawFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use libloading::Library;

use super::elf::ElfFile;

const LIBRARY: &str = "libdebuginfod.so.1";
/// Several distributions name a server by default, which a cluster's nodes cannot reach.
const PATIENCE: Duration = Duration::from_secs(5);

/// After one failure, no other module waits for it again.
static FAILURE: OnceLock<String> = OnceLock::new();

thread_local! {
    /// When this thread gives up on its request. `None` once it has.
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
pub enum Artifact {
    Binary,
    DebugFile,
}

impl Artifact {
    pub fn in_cache(self, cache: &Path, build_id: &[u8]) -> PathBuf {
        cache.join(hex::encode(build_id)).join(match self {
            Self::Binary => "executable",
            Self::DebugFile => "debuginfo",
        })
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    let value = env::var_os(name).filter(|value| !value.as_encoded_bytes().trim_ascii().is_empty());
    value.map(PathBuf::from)
}

/// Where the library keeps what it has fetched.
pub fn cache() -> Option<PathBuf> {
    let in_home = |name| Some(variable("HOME")?.join(name));
    variable("DEBUGINFOD_CACHE_PATH")
        .or_else(|| in_home(".debuginfod_client_cache").filter(|old| old.is_dir()))
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("debuginfod_client")))
        .or_else(|| in_home(".cache/debuginfod_client"))
}

/// `Ok(None)` if no server is named, or none has it. An error is a clause for the user.
pub fn fetch(artifact: Artifact, build_id: &[u8]) -> Result<Option<ElfFile>, String> {
    if build_id.is_empty() || variable("DEBUGINFOD_URLS").is_none() {
        return Ok(None);
    }
    if let Some(failure) = FAILURE.get() {
        return Err(failure.clone());
    }
    let client = Client::get()
        .ok_or_else(|| format!("DEBUGINFOD_URLS is set, but {LIBRARY} is not installed"))?;
    let path = artifact.in_cache(&cache().unwrap_or_default(), build_id);
    DEADLINE.set(Some(Instant::now() + PATIENCE));
    let failure = match client.find(artifact, build_id) {
        Ok(file) => {
            let file = ElfFile::map(&path, &file).ok();
            return Ok(file.filter(|file| file.build_id() == build_id));
        }
        Err(_) if DEADLINE.get().is_none() => {
            // Some versions note with an empty file that no server has it, which we do not know.
            if path.metadata().is_ok_and(|found| found.len() == 0) {
                let _ = fs::remove_file(path);
            }
            let seconds = PATIENCE.as_secs();
            format!(
                "no debuginfod server answered in {seconds} s (DEBUGINFOD_TIMEOUT waits longer)"
            )
        }
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => format!("asking the debuginfod server failed: {}", error.kind()),
    };
    Err(FAILURE.get_or_init(|| failure).clone())
}

type Session = *mut c_void;
type Find = unsafe extern "C" fn(Session, *const c_uchar, c_int, *mut *mut c_char) -> c_int;
type Progress = unsafe extern "C" fn(Session, c_long, c_long) -> c_int;

struct Client {
    begin: unsafe extern "C" fn() -> Session,
    end: unsafe extern "C" fn(Session),
    set_progress: unsafe extern "C" fn(Session, Progress),
    answering_server: unsafe extern "C" fn(Session) -> *const c_char,
    find_debug_file: Find,
    find_binary: Find,
    _library: Library,
}

impl Client {
    fn get() -> Option<&'static Self> {
        static CLIENT: OnceLock<Option<Client>> = OnceLock::new();
        // SAFETY: these are the types in `debuginfod.h`, and `_library` keeps the functions loaded.
        let load = || unsafe {
            let library = Library::new(LIBRARY).ok()?;
            Some(Self {
                begin: *library.get(b"debuginfod_begin").ok()?,
                end: *library.get(b"debuginfod_end").ok()?,
                set_progress: *library.get(b"debuginfod_set_progressfn").ok()?,
                answering_server: *library.get(b"debuginfod_get_url").ok()?,
                find_debug_file: *library.get(b"debuginfod_find_debuginfo").ok()?,
                find_binary: *library.get(b"debuginfod_find_executable").ok()?,
                _library: library,
            })
        };
        CLIENT.get_or_init(load).as_ref()
    }

    fn find(&self, artifact: Artifact, build_id: &[u8]) -> io::Result<File> {
        let find = match artifact {
            Artifact::Binary => self.find_binary,
            Artifact::DebugFile => self.find_debug_file,
        };
        let no_path = std::ptr::null_mut();
        // SAFETY: the session is this thread's from `begin` to `end`, the length is the id's, and a
        // result that is not negative is a descriptor that the caller owns.
        unsafe {
            let session = (self.begin)();
            if session.is_null() {
                return Err(ErrorKind::OutOfMemory.into());
            }
            if variable("DEBUGINFOD_TIMEOUT").is_none() {
                (self.set_progress)(session, gives_up);
            }
            let result = find(session, build_id.as_ptr(), build_id.len() as c_int, no_path);
            (self.end)(session);
            match result {
                0.. => Ok(File::from_raw_fd(result)),
                error => Err(io::Error::from_raw_os_error(-error)),
            }
        }
    }
}

/// A download that has begun may take as long as it needs.
unsafe extern "C" fn gives_up(session: Session, _: c_long, _: c_long) -> c_int {
    // SAFETY: the library passes the session that it is working on.
    let is_answered = |client: &Client| !unsafe { (client.answering_server)(session) }.is_null();
    if !Client::get().is_some_and(is_answered) {
        DEADLINE.set(DEADLINE.get().filter(|deadline| Instant::now() < *deadline));
    }
    DEADLINE.get().is_none().into()
}
