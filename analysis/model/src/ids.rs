//! Typed indices into the model's tables.

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub fn new(index: usize) -> Self {
                Self(u32::try_from(index).expect("a table holds fewer than 2^32 entries"))
            }

            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}
pub(crate) use id;

id!(
    /// An executable or a shared library.
    ModuleId
);
id!(
    /// A source file.
    FileId
);
id!(
    /// A function, whether it was inlined or not.
    FunctionId
);
id!(
    /// One instruction of one module, or a marker.
    SiteId
);
id!(
    /// The machine code of one function.
    CodeId
);
id!(
    /// One call path of the job's merged tree.
    NodeId
);
id!(
    /// One column of values.
    MetricId
);
