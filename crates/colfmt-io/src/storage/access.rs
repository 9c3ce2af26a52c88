//! Permissions of local files and folders.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

const GROUP_BITS: u32 = 0o2070;

/// Gives `new` the owner, group, mode and access lists of `old`, as far as this process may. If
/// the group cannot be kept, its rights do not pass to another.
pub fn copy_access(old: &Path, new: &Path) -> io::Result<()> {
    let (wanted, now) = (fs::metadata(old)?, fs::metadata(new)?);
    let has_group = wanted.gid() == now.gid() || chown(new, None, Some(wanted.gid())).is_ok();
    let has_lists = copy_access_lists(old, new).is_ok();
    let mode = wanted.mode() & if has_group && has_lists { 0o7777 } else { 0o7777 & !GROUP_BITS };
    // Some file systems have no modes, and only root may give a file away.
    let _ = fs::set_permissions(new, Permissions::from_mode(mode));
    if wanted.uid() != now.uid() {
        let _ = chown(new, Some(wanted.uid()), None);
    }
    Ok(())
}

#[cfg(target_os = "linux")]
fn copy_access_lists(old: &Path, new: &Path) -> io::Result<()> {
    use rustix::fs::{XattrFlags, getxattr, removexattr, setxattr};

    const MAX_VALUE_BYTES: usize = 64 << 10;
    let mut list = vec![0; MAX_VALUE_BYTES];
    for name in ["system.posix_acl_access", "system.posix_acl_default"] {
        match getxattr(old, name, &mut list[..]) {
            Ok(length) => setxattr(new, name, &list[..length], XattrFlags::empty())?,
            // What `new` has inherited from its folder would let more people in.
            Err(_) => drop(removexattr(new, name)),
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn copy_access_lists(_old: &Path, _new: &Path) -> io::Result<()> {
    Ok(())
}
