use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};

use colfmt_common::ErrorKind;

use super::*;
use crate::Session;

fn names(entries: Result<Vec<Entry>>) -> Vec<String> {
    entries.unwrap().into_iter().map(|entry| entry.name).collect()
}

fn folder() -> (tempfile::TempDir, Location) {
    let folder = tempfile::tempdir().unwrap();
    let location = Location::local(folder.path());
    (folder, location)
}

#[test]
fn an_output_appears_on_commit_and_leaves_nothing_otherwise() {
    let (_guard, root) = folder();
    let file = root.join("a");
    let mut output = file.create(IfExists::Fail).unwrap();
    output.write_all(b"lost").unwrap();
    assert!(names(root.list()).iter().all(|name| name.starts_with('.')));
    drop(output);
    assert!(names(root.list()).is_empty());

    let mut output = file.create(IfExists::Fail).unwrap();
    output.write_all(b"one ").unwrap();
    output.release_descriptor();
    output.write_all(b"two").unwrap();
    output.commit().unwrap();
    assert_eq!(file.read().unwrap(), "one two");
    assert_eq!(names(root.list()), ["a"]);
}

#[test]
fn one_of_several_racing_outputs_wins() {
    let (_guard, root) = folder();
    let file = root.join("a");
    let outputs: Vec<_> = (0..8).map(|_| file.create(IfExists::Fail).unwrap()).collect();
    let race = |(n, mut output): (u8, AtomicOutput)| {
        std::thread::spawn(move || {
            output.write_all(&[n]).unwrap();
            output
                .commit()
                .inspect_err(|e| assert_eq!(e.kind(), ErrorKind::AlreadyExists))
                .map(|()| n)
        })
    };
    let racers: Vec<_> = (0..).zip(outputs).map(race).collect();
    let winners: Vec<u8> = racers.into_iter().flat_map(|racer| racer.join().unwrap()).collect();
    assert_eq!(file.read().unwrap(), winners);
    assert_eq!(names(root.list()), ["a"]);
}

#[test]
fn replacing_keeps_links_and_permissions() {
    let (guard, root) = folder();
    let (real, link) = (guard.path().join("real"), guard.path().join("link"));
    fs::write(&real, "old").unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o660)).unwrap();
    symlink(&real, &link).unwrap();
    root.join("link").write(b"new", IfExists::Replace).unwrap();
    assert_eq!(fs::read(&real).unwrap(), b"new");
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o660);
    assert!(link.is_symlink());
    assert_eq!(root.write(b"", IfExists::Replace).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn listings_are_in_name_order_and_survive_a_loop_of_links() {
    let (guard, root) = folder();
    for name in ["b/c", "_hidden"] {
        root.join(name).create_folder().unwrap();
    }
    for name in ["b/c/x", "b/a", "a", "_hidden/y"] {
        root.join(name).write(b"12", IfExists::Fail).unwrap();
    }
    symlink(guard.path(), guard.path().join("b/up")).unwrap();
    assert_eq!(names(root.list()), ["_hidden", "a", "b"]);
    assert_eq!(names(root.list_files(|name| name != "_hidden")), ["a", "b/a", "b/c/x"]);
    assert!(names(root.join("missing").list_files(|_| true)).is_empty());
    symlink("nowhere", guard.path().join("b/broken")).unwrap();
    assert_eq!(names(root.join("b").list_files(|name| name != "up")), ["a", "broken", "c/x"]);
    assert_eq!(names(root.join("b").list_files(|name| name.starts_with('c'))), ["c/x"]);
    root.join("b").delete_folder().unwrap();
    root.join("a").delete().unwrap();
    root.join("a").delete().unwrap();
    assert_eq!(names(root.list_files(|_| true)), ["_hidden/y"]);
}

#[test]
fn a_file_that_is_overwritten_in_place_is_an_error() {
    let (guard, root) = folder();
    fs::write(guard.path().join("a"), vec![1; 100_000]).unwrap();
    let file = root.join("a").open().unwrap();
    file.check_unchanged().unwrap();
    fs::write(guard.path().join("a"), vec![2; 100_001]).unwrap();
    let error = file.read_at(0, &mut vec![0; 100_000]).unwrap_err();
    assert!(error.to_string().contains("has changed"), "{error}");
    assert_ne!(file.version().unwrap(), root.join("a").open().unwrap().version().unwrap());
}

#[test]
fn file_urls_are_paths() {
    let location = Session::new().locate("file:///data/a%20b%/%zz").unwrap();
    assert_eq!(location.as_path(), Some(Path::new("/data/a b%/%zz")));
}

#[test]
fn a_later_option_replaces_an_earlier_one_in_any_case() {
    let session = Session::new().storage_options([("region", "earlier"), ("REGION", "later")]);
    let options = session.storage_settings().clone();
    assert_eq!(Vec::from_iter(options), [("region".into(), "later".into())]);
}

/// A folder `in/d` and a folder `out`, each with a file `a` that holds its name.
fn inside_and_outside() -> (tempfile::TempDir, PathBuf, Session) {
    let guard = tempfile::tempdir().unwrap();
    let root = guard.path().canonicalize().unwrap();
    for folder in ["in/d", "out"] {
        fs::create_dir_all(root.join(folder)).unwrap();
        fs::write(root.join(folder).join("a"), folder).unwrap();
    }
    let session = Session::new().confine([root.join("in")]).unwrap();
    (guard, root, session)
}

#[test]
fn a_confined_location_follows_links_that_stay_inside() {
    let (_guard, root, session) = inside_and_outside();
    symlink(root.join("in/d"), root.join("in/link")).unwrap();
    symlink(root.join("out"), root.join("in/d/away")).unwrap();
    let (file, deep) =
        (session.local(root.join("in/link/a")), session.local(root.join("in/d/e/f")));
    assert_eq!(file.write(b"", IfExists::Fail).unwrap_err().kind(), ErrorKind::AlreadyExists);
    file.write(b"new", IfExists::Replace).unwrap();
    assert_eq!(file.read().unwrap(), "new");
    deep.create_folder().unwrap();
    deep.join("b").write(b"", IfExists::Fail).unwrap();
    assert_eq!(names(deep.list()), ["b"]);
    assert!(is_denied(&session.local(root.join("in/d/away/a")).read().unwrap_err()));

    session.local(root.join("in/link")).delete().unwrap();
    assert!(root.join("in/d/a").exists());
    session.local(root.join("in/d")).delete_folder().unwrap();
    assert!(names(session.local(root.join("in")).list()).is_empty());
    assert!(root.join("out/a").exists());
}

#[test]
fn a_link_that_appears_after_the_check_leads_nowhere() {
    let (_guard, root, session) = inside_and_outside();
    let mut started = session.local(root.join("in/d/b")).create(IfExists::Fail).unwrap();
    started.release_descriptor();
    let hidden = names(Location::local(root.join("in/d")).list()).remove(0);
    fs::write(root.join("out").join(&hidden), "").unwrap();
    fs::remove_dir_all(root.join("in/d")).unwrap();
    symlink(root.join("out"), root.join("in/d")).unwrap();
    symlink(root.join("out/a"), root.join("in/a")).unwrap();
    assert!(started.write_all(b"x").is_err() && started.commit().is_err());

    let checked = |path| disk::Disk { path: root.join(path), links: links::Links::Refuse };
    for file in ["in/a", "in/d/a"].map(checked) {
        assert!(file.read().is_err() && file.open().is_err() && file.open_local().is_err());
    }
    assert!(checked("in/d/a").create(IfExists::Replace).is_err());
    assert!(checked("in/d/new").create_folder().is_err());
    checked("in/d/a").delete().unwrap();
    checked("in/d/a").delete_folder().unwrap();
    assert_eq!(fs::read(root.join("out/a")).unwrap(), b"out");
}
