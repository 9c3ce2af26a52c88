//! Finds the files and tables that some paths name, and unites them into one snapshot.

mod columns;
mod input;
mod lazy;
mod opener;
mod retype;
pub mod untyped;
mod visit;

pub use input::{DatasetInput, InputItem, is_pipe, is_standard_input};
pub use lazy::LazySnapshot;
pub use opener::{OpenSettings, Opener, threads_for};
pub use retype::Retyping;
pub use visit::{Visited, visit};
#[cfg(feature = "lance")]
pub(crate) use {columns::UnitedColumns, opener::Found};
