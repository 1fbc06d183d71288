//! Waits inside stdio.

use crate::hooks::{always, wait_in};

replacements! { TABLE_ENTRIES, wait_in: always => _IO_file_read _IO_file_write; }

pub fn redirect() {
    hprun_wrappers::redirect_stdio(TABLE_ENTRIES);
}
