//! The on-disk format of a profile.
