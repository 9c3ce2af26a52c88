//! Lets the program that embeds colfmt stop a scan that gives no batch for long.

use std::sync::OnceLock;

use crate::Result;

static CHECK: OnceLock<fn() -> Result<()>> = OnceLock::new();

/// Makes a thread that waits for a scan's batch call `check` between steps of the work, with no
/// lock held. An error from it ends the scan. Only the first call in a process counts.
pub fn interrupt_with(check: fn() -> Result<()>) {
    CHECK.get_or_init(|| check);
}

/// An error if the program wants this thread to stop waiting.
pub fn check_interrupt() -> Result<()> {
    CHECK.get().map_or(Ok(()), |check| check())
}
