//! Permissions of local files and folders.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

const GROUP_BITS: u32 = 0o2070;

/// Gives `new` the owner, group, mode and access lists of `old`, as far as this process may. If
/// the group cannot be kept, its rights do not pass to another.
pub fn copy_access(old: &Path, new: &Path) -> io::Result<()> {
    give_access(old, &File::open(new)?)
}

/// [`copy_access`] for a file that is open, whatever has become of its name.
pub(super) fn give_access(old: &Path, new: &File) -> io::Result<()> {
    let (wanted, now) = (fs::metadata(old)?, new.metadata()?);
    let has_group = wanted.gid() == now.gid() || fchown(new, None, Some(wanted.gid())).is_ok();
    let has_lists = copy_access_lists(old, new).is_ok();
    let mode = wanted.mode() & if has_group && has_lists { 0o7777 } else { 0o7777 & !GROUP_BITS };
    // Some file systems have no modes, and only root may give a file away.
    let _ = new.set_permissions(Permissions::from_mode(mode));
    if wanted.uid() != now.uid() {
        let _ = fchown(new, Some(wanted.uid()), None);
    }
    Ok(())
}

#[cfg(target_os = "linux")]
fn copy_access_lists(old: &Path, new: &File) -> io::Result<()> {
    use rustix::fs::{XattrFlags, fremovexattr, fsetxattr, getxattr};

    const MAX_VALUE_BYTES: usize = 64 << 10;
    let mut list = vec![0; MAX_VALUE_BYTES];
    for name in ["system.posix_acl_access", "system.posix_acl_default"] {
        match getxattr(old, name, &mut list[..]) {
            Ok(length) => fsetxattr(new, name, &list[..length], XattrFlags::empty())?,
            // What `new` has inherited from its folder would let more people in.
            Err(_) => drop(fremovexattr(new, name)),
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn copy_access_lists(_old: &Path, _new: &File) -> io::Result<()> {
    Ok(())
}
