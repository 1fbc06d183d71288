//! The names that vendors give to their CPUs' events, from libpfm where it is installed. It is
//! loaded only for a name that nothing else knows, and never into the program.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr;

use libloading::Library;
use perf_event_open_sys::bindings::perf_event_attr;

use super::pmu::Configs;

const USER_MODE: c_int = 8;
const FOR_PERF_EVENT: c_int = 1;
const NOT_FOUND: c_int = -4;
const CORE_PMU: c_int = 1;
const UNIT_MASK: c_int = 1;
/// Several times as many as libpfm 4.13 knows.
const MOST_PMUS: c_int = 4096;

/// `pfm_perf_encode_arg_t`.
#[repr(C)]
struct EncodeArguments {
    attributes: *mut perf_event_attr,
    full_name: *mut *mut c_char,
    size: usize,
    rest: [c_int; 4],
}

/// `pfm_pmu_info_t`.
#[repr(C)]
struct PmuInfo {
    name: *const c_char,
    description: *const c_char,
    size: usize,
    id: c_int,
    kind: c_int,
    event_count: c_int,
    first_event: c_int,
    counters: [c_int; 3],
    /// The lowest bit says that this machine has it.
    flags: u32,
}

/// `pfm_event_info_t`, and `pfm_event_attr_info_t`, which is as large.
#[repr(C)]
struct Info {
    name: *const c_char,
    description: *const c_char,
    same_as: *const c_char,
    size: usize,
    code: u64,
    /// Of an attribute.
    kind: c_int,
    others: [c_int; 2],
    /// Of an event.
    attribute_count: c_int,
    rest: u64,
}

pub struct Libpfm {
    encode: unsafe extern "C" fn(*const c_char, c_int, c_int, *mut EncodeArguments) -> c_int,
    explain: extern "C" fn(c_int) -> *const c_char,
    next_event: extern "C" fn(c_int) -> c_int,
    event_info: extern "C" fn(c_int, c_int, &mut Info) -> c_int,
    attribute_info: extern "C" fn(c_int, c_int, c_int, &mut Info) -> c_int,
    cores: Vec<PmuInfo>,
    _library: Library,
}

pub struct Encoding {
    pub perf_type: u32,
    pub configs: Configs,
    pub counts_kernel: bool,
}

pub struct VendorEvent {
    pub name: String,
    pub unit_masks: Vec<String>,
}

impl Libpfm {
    pub fn load() -> Option<Self> {
        // SAFETY: loading it runs no code of note, and these are the signatures in `pfmlib.h`,
        // which version 4 keeps. `_library` keeps the functions loaded.
        unsafe {
            let library = Library::new("libpfm.so.4").ok()?;
            let initialize: extern "C" fn() -> c_int = *library.get(b"pfm_initialize").ok()?;
            (initialize() == 0).then_some(())?;
            Some(Self {
                encode: *library.get(b"pfm_get_os_event_encoding").ok()?,
                explain: *library.get(b"pfm_strerror").ok()?,
                next_event: *library.get(b"pfm_get_event_next").ok()?,
                event_info: *library.get(b"pfm_get_event_info").ok()?,
                attribute_info: *library.get(b"pfm_get_event_attr_info").ok()?,
                cores: cores(*library.get(b"pfm_get_pmu_info").ok()?),
                _library: library,
            })
        }
    }

    /// The event on each kind of core that has it, or else on any PMU. Empty for an unknown name.
    pub fn encodings(&self, name: &str) -> Result<Vec<Encoding>, String> {
        let plain = self.encoding(name);
        let mut found: Vec<Encoding> = Vec::new();
        let on_cores = (self.cores.iter()).map(|core| format!("{}::{name}", text(core.name)));
        let on_cores = on_cores.flat_map(|name| self.encoding(&name));
        let failure = plain.as_ref().err().copied();
        for encoding in plain.into_iter().chain(on_cores) {
            if found.iter().all(|it| it.perf_type != encoding.perf_type) {
                found.push(encoding);
            }
        }
        match failure.filter(|code| *code != NOT_FOUND && found.is_empty()) {
            Some(code) => Err(self.explain_failure(name, code)),
            None => Ok(found),
        }
    }

    fn encoding(&self, name: &str) -> Result<Encoding, c_int> {
        let name = CString::new(name).map_err(|_| NOT_FOUND)?;
        let mut attributes = perf_event_attr::default();
        let mut arguments = EncodeArguments {
            attributes: &mut attributes,
            full_name: ptr::null_mut(),
            size: size_of::<EncodeArguments>(),
            rest: [0; 4],
        };
        // SAFETY: the pointers are to live values of libpfm's types. With the attributes' `size`
        // at zero it writes only their first version and `config2`.
        let code =
            unsafe { (self.encode)(name.as_ptr(), USER_MODE, FOR_PERF_EVENT, &mut arguments) };
        // SAFETY: every member of these unions is a `u64`.
        let configs = unsafe {
            [
                attributes.config,
                attributes.__bindgen_anon_3.config1,
                attributes.__bindgen_anon_4.config2,
            ]
        };
        let encoding = Encoding {
            perf_type: attributes.type_,
            configs,
            counts_kernel: attributes.exclude_kernel() == 0,
        };
        (code == 0).then_some(encoding).ok_or(code)
    }

    fn explain_failure(&self, name: &str, code: c_int) -> String {
        let reason = format!("libpfm says {:?}", text((self.explain)(code)));
        let name = name.rsplit("::").next().unwrap_or(name);
        let name = name.split([':', '.']).next().unwrap_or(name);
        let is_it = |event: &VendorEvent| event.name.eq_ignore_ascii_case(name);
        let event = self.events().find(is_it);
        match event.filter(|event| !event.unit_masks.is_empty()) {
            Some(VendorEvent { name, unit_masks }) => {
                let masks = unit_masks.join(", ");
                format!("{reason}; write {name}:MASK, where MASK is among {masks}")
            }
            None => format!("{reason}; hprun -L lists the events"),
        }
    }

    /// The events of this machine's cores.
    pub fn events(&self) -> impl Iterator<Item = VendorEvent> {
        let next = |index: &c_int| Some((self.next_event)(*index));
        let indices = self.cores.iter().flat_map(move |core| {
            std::iter::successors(Some(core.first_event), next).take_while(|index| *index >= 0)
        });
        indices.filter_map(|index| {
            let event = info(|info| (self.event_info)(index, FOR_PERF_EVENT, info))?;
            let attribute = |n| info(|info| (self.attribute_info)(index, n, FOR_PERF_EVENT, info));
            let attributes = (0..event.attribute_count).filter_map(attribute);
            let unit_masks = attributes.filter(|attribute| attribute.kind == UNIT_MASK);
            Some(VendorEvent {
                name: text(event.name),
                unit_masks: unit_masks.map(|mask| text(mask.name)).collect(),
            })
        })
    }
}

/// The kinds of core that this machine has.
fn cores(pmu_info: extern "C" fn(c_int, &mut PmuInfo) -> c_int) -> Vec<PmuInfo> {
    let pmus = (0..MOST_PMUS).filter_map(|id| {
        // SAFETY: it holds only numbers and raw pointers.
        let mut pmu: PmuInfo = unsafe { std::mem::zeroed() };
        (pmu_info(id, &mut pmu) == 0).then_some(pmu)
    });
    let is_present_core = |pmu: &PmuInfo| pmu.kind == CORE_PMU && pmu.flags & 1 != 0;
    pmus.filter(is_present_core).collect()
}

/// A `size` of zero asks for the structure's first version, which `Info` has room for.
fn info(fill: impl FnOnce(&mut Info) -> c_int) -> Option<Info> {
    // SAFETY: it holds only numbers and raw pointers.
    let mut info: Info = unsafe { std::mem::zeroed() };
    (fill(&mut info) == 0).then_some(info)
}

fn text(from_libpfm: *const c_char) -> String {
    // SAFETY: every caller passes a name or a message from the loaded library's tables.
    let text = unsafe { CStr::from_ptr(from_libpfm) };
    text.to_string_lossy().into_owned()
}
