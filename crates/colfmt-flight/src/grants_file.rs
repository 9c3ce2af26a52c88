//! The grants as their file has them now.
//!
//! The file is read for each request, since its time and size need not change with an edit. While
//! it is wrong, nobody is let in: the edit may have been meant to take something away.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use colfmt::{Error, Result};

use crate::grants::Grants;
use crate::lock;

/// An edit counts once the file has stayed the same for so long. The first lines of a grant, from a
/// file that is still being written, would give more than all of them.
const SETTLING_TIME: Duration = Duration::from_millis(50);

pub struct GrantsFile {
    path: PathBuf,
    /// The text that was last read, and what it says.
    latest: Mutex<(String, Result<Arc<Grants>>)>,
}

impl GrantsFile {
    pub fn open(path: &Path) -> Result<Self> {
        let text = read(path)?;
        let grants = parse(path, &text)?;
        Ok(Self { path: std::path::absolute(path)?, latest: Mutex::new((text, Ok(grants))) })
    }

    pub fn current(&self) -> Result<Arc<Grants>> {
        let mut latest = lock(&self.latest);
        let text = read(&self.path)?;
        if text != latest.0 {
            std::thread::sleep(SETTLING_TIME);
            if text != read(&self.path)? {
                return Err(Error::invalid("it is being written").with_file(self.path.display()));
            }
            latest.1 = parse(&self.path, &text);
            latest.0 = text;
        }
        latest.1.clone()
    }
}

fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).map_err(|error| Error::from(error).with_file(path.display()))
}

fn parse(path: &Path, text: &str) -> Result<Arc<Grants>> {
    Grants::parse(text).map(Arc::new).map_err(|error| error.with_file(path.display()))
}
