//! Where one version of CPython keeps what is read here. Offsets are in bytes.

/// `print_layout.c` names the member behind each field.
pub(crate) struct Layout {
    pub minor_version: u8,
    pub is_free_threaded: bool,

    pub first_interpreter: Offset,
    pub next_interpreter: Offset,
    pub first_thread: Offset,
    pub next_thread: u64,
    pub thread_id: u64,
    pub thread_frame: u64,
    pub chain: Chain,
    pub data_stack_chunk: u64,
    pub chunk_previous: u64,
    pub chunk_data: u64,
    pub data_stack_top: u64,
    pub data_stack_limit: u64,

    pub frame_previous: u64,
    pub frame_code: u64,
    pub frame_instruction: u64,
    pub frame_owner: u64,
    /// Set where each thread runs its own copy of the bytecode.
    pub frame_bytecode_copy: Option<u64>,

    pub code_name: u64,
    pub code_file: u64,
    pub code_first_line: u64,
    pub code_line_table: u64,
    pub code_bytecode: u64,
    pub code_bytecode_copies: u64,
    pub code_first_traceable: u64,
    /// A frame's size in words is the sum of these fields and `other_frame_words`.
    pub code_frame_words: &'static [u64],
    pub other_frame_words: u64,
    /// Set where code objects are numbered.
    pub code_version: Option<u64>,

    pub object_type: u64,
    pub object_size: u64,
    pub type_name: u64,
    pub bytes_data: u64,
    pub string_length: u64,
    pub string_state: u64,
    pub string_width_bit: u32,
    pub string_compact_bit: u32,
    pub string_ascii_bit: u32,
    pub ascii_data: u64,
    pub string_data: u64,
}

#[derive(Clone, Copy)]
pub(crate) enum Offset {
    Fixed(u64),
    /// Where the table at the start of `_PyRuntime` gives it.
    Published(u64),
}

/// How to tell which native call of the evaluation function runs a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Chain {
    /// Up to 3.10, each call runs one.
    FrameObjects,
    /// In 3.11 and 3.12, each call keeps a record on the native stack. These are the offsets in it
    /// of the call's innermost frame, and of the next record out.
    CFrames(u64, u64),
    /// From 3.13 on, each call links in a frame that lies on the native stack.
    EntryFrames,
}

impl Layout {
    /// For the fields that a version does not have.
    pub const ABSENT: Self = Self {
        minor_version: 0,
        is_free_threaded: false,
        first_interpreter: Offset::Fixed(0),
        next_interpreter: Offset::Fixed(0),
        first_thread: Offset::Fixed(0),
        next_thread: 0,
        thread_id: 0,
        thread_frame: 0,
        chain: Chain::FrameObjects,
        data_stack_chunk: 0,
        chunk_previous: 0,
        chunk_data: 0,
        data_stack_top: 0,
        data_stack_limit: 0,
        frame_previous: 0,
        frame_code: 0,
        frame_instruction: 0,
        frame_owner: 0,
        frame_bytecode_copy: None,
        code_name: 0,
        code_file: 0,
        code_first_line: 0,
        code_line_table: 0,
        code_bytecode: 0,
        code_bytecode_copies: 0,
        code_first_traceable: 0,
        code_frame_words: &[],
        other_frame_words: 0,
        code_version: None,
        object_type: 0,
        object_size: 0,
        type_name: 0,
        bytes_data: 0,
        string_length: 0,
        string_state: 0,
        string_width_bit: 0,
        string_compact_bit: 0,
        string_ascii_bit: 0,
        ascii_data: 0,
        string_data: 0,
    };
}
