//! Inspection and verification of all the files that a dataset would be opened from.

mod columns;
mod findings;
mod inspection;
mod verification;

pub use columns::InspectedColumn;
pub use findings::{Drift, Finding};
pub use inspection::Inspection;
pub use verification::Verification;
