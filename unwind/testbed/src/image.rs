//! A walk in which the module, the registers and the stack can all be arbitrary bytes.

use hprun_unwind::{Memory, Module, Outcome, Registers, Unwinder};

const STACK_ADDRESS: u64 = 0x7000_0000_0000;
/// The image can also be read here, where it is no module.
const GENERATED_ADDRESS: u64 = 0x6000_0000_0000;

struct Image<'a> {
    bytes: &'a [u8],
    module: Option<Module>,
    stack: Vec<u64>,
}

impl Memory for Image<'_> {
    fn read_word(&mut self, address: u64) -> Option<u64> {
        self.stack
            .get((address.wrapping_sub(STACK_ADDRESS) / 8) as usize)
            .copied()
    }

    fn module(&mut self, address: u64) -> Option<Module> {
        self.module
            .filter(|module| module.address_range().contains(&address))
    }

    fn module_file(&mut self, _: &Module) -> Option<&[u8]> {
        Some(self.bytes)
    }

    fn read_code(&mut self, address: u64, buffer: &mut [u8]) -> usize {
        let mut code = self
            .bytes
            .get(address.wrapping_sub(GENERATED_ADDRESS) as usize..)
            .unwrap_or_default();
        std::io::Read::read(&mut code, buffer).unwrap_or(0)
    }
}

/// Walks a stack in a process whose only module is `image`. `state` gives the program counter, the
/// registers and then the stack, three bytes to a word, in a code that makes most words pointers.
///
/// # Panics
/// If the walk breaks one of its promises: to give a frame, to end, and to give the same frames
/// when it comes from the cache.
pub fn walk_in_image(unwinder: &mut Unwinder, image: &[u8], state: &[u8]) -> (Vec<u64>, Outcome) {
    let mut words = state.as_chunks().0.iter().map(|&[kind, low, high]| {
        let offset = u64::from(u16::from_le_bytes([low, high]));
        match kind % 8 {
            0..=3 => image.as_ptr() as u64 + offset,
            4 | 5 => STACK_ADDRESS + offset % 1024,
            6 => GENERATED_ADDRESS + offset,
            _ => offset
                .rotate_left(kind.into())
                .wrapping_sub(u64::from(kind >> 7)),
        }
    });
    let mut word = || words.next().unwrap_or(STACK_ADDRESS);
    let registers = Registers::interrupted_at(word(), std::array::from_fn(|_| word()));
    // SAFETY: the module does not outlive this call, and an unwinder keeps no pointer into one.
    let module = Module::from_image(unsafe { &*std::ptr::from_ref(image) });
    std::hint::black_box(module.as_ref().map(Module::build_id));
    let mut memory = Image {
        bytes: image,
        module,
        stack: words.collect(),
    };

    let most_frames = 40 * (8 * memory.stack.len() + 1);
    unwinder.forget();
    let [first, second] = [(); 2].map(|()| {
        let mut frames = Vec::new();
        let outcome = unwinder.walk(&registers, &mut memory, |frame| {
            frames.push(frame);
            assert!(frames.len() <= most_frames, "the walk does not end");
        });
        (frames, outcome)
    });
    assert_eq!(first.0.first(), Some(&registers.pc()));
    assert_eq!(first.0, second.0);
    first
}
