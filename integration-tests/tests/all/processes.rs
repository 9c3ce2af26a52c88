//! What takes a process of its own: a limit on descriptors, a scan sent elsewhere, a fork.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use colfmt::scan::Strings;
use colfmt::{Dataset, ErrorKind, Scan, col};
use colfmt_integration_tests::WebServer;
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::shards::*;

const FOLDER: &str = "COLFMT_TEST_FOLDER";

/// The folder that the parent gave, if this process was started by [`run_in_child`].
fn folder_from_parent() -> Option<PathBuf> {
    env::var_os(FOLDER).map(PathBuf::from)
}

/// Runs the current test again, alone in a new process.
fn run_in_child(folder: &Path) {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]).env(FOLDER, folder);
    let printed = String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert!(printed.contains("ok. 1 passed"), "{printed}");
}

#[test]
fn ten_thousand_files_are_read_with_256_descriptors() {
    let Some(folder) = folder_from_parent() else {
        return run_in_child(tempfile::tempdir().unwrap().path());
    };
    setrlimit(Resource::Nofile, Rlimit { current: Some(256), maximum: Some(256) }).unwrap();
    (0..7).for_each(|id| save(&folder, &format!("_{id}"), numbered(id..id + 1, 1)));
    for n in 0..10_000 {
        let partition = folder.join(format!("k={}", n / 1000));
        fs::create_dir_all(&partition).unwrap();
        fs::hard_link(
            folder.join(format!("_{}", n % 7)),
            partition.join(format!("{n:04}.parquet")),
        )
        .unwrap();
    }
    let dataset = Dataset::open(&folder).unwrap();
    assert!(ids(&dataset.scan()).into_iter().eq((0..10_000).map(|n| n % 7)));
    assert_eq!(ids_of(dataset.scan().take(&[9999, 0, 5000]).unwrap()), [9999 % 7, 0, 5000 % 7]);

    // This file has no descriptor of its own, so its name now leads to other bytes.
    fs::rename(folder.join("_0"), folder.join("k=9/9999.parquet")).unwrap();
    assert_mentions(&dataset.take(&[9999]).unwrap_err(), &["9999.parquet", "has changed"]);
}

#[test]
fn splits_run_in_another_process_which_opens_only_their_files() {
    if let Some(folder) = folder_from_parent() {
        let scan = Scan::deserialize(&fs::read(folder.join("_scan")).unwrap()).unwrap();
        return save(
            &folder,
            "_rows",
            format!("{:?} {}", types(&scan), json(scan.batches().unwrap())),
        );
    }
    let folder = tempfile::tempdir().unwrap();
    let narrow = from_json(&[("id", "Int32")], r#"{"id":1} {"id":2} {"id":3}"#);
    save(folder.path(), "k=1/a.parquet", narrow);
    save(folder.path(), "k=x/b.parquet", numbered(3..9, 2));
    let scan = Dataset::open(folder.path()).unwrap().scan().columns(["k", "text", "id"]);
    let scan = scan.filter(col("id").ne(2)).strings(Strings::View);
    let first_file = scan.clone().row_ranges([0..2, 2..3]);
    for (index, share) in scan.split(3).unwrap().into_iter().chain([first_file]).enumerate() {
        let expected = format!("{:?} {}", types(&scan), json(share.batches().unwrap()));
        if index == 3 {
            fs::remove_file(folder.path().join("k=x/b.parquet")).unwrap();
        }
        save(folder.path(), "_scan", share.serialize().unwrap());
        run_in_child(folder.path());
        assert_eq!(fs::read_to_string(folder.path().join("_rows")).unwrap(), expected);
    }
}

#[test]
fn what_was_saved_ignores_new_files_and_refuses_changed_ones() {
    let folder = tempfile::tempdir().unwrap();
    save(folder.path(), "a.parquet", numbered(0..5, 10));
    let dataset = Dataset::open(folder.path()).unwrap();
    let (saved, scan) = (dataset.serialize().unwrap(), dataset.scan().serialize().unwrap());
    save(folder.path(), "b.parquet", numbered(5..9, 10));
    assert_eq!(ids(&Dataset::deserialize(&saved).unwrap().scan()), [0, 1, 2, 3, 4]);

    save(folder.path(), "a.parquet", numbered(10..15, 10));
    assert_mentions(&Scan::deserialize(&scan).unwrap_err(), &["a.parquet", "has changed"]);
    assert_eq!(Scan::deserialize(&scan[1..]).unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[test]
fn a_file_in_memory_is_saved_whole_but_another_source_is_refused() {
    let dataset = Dataset::open([numbered(0..3, 10), numbered(3..6, 10)]).unwrap();
    let share = dataset.scan().split(2).unwrap()[1].serialize().unwrap();
    assert_eq!(ids(&Scan::deserialize(&share).unwrap()), [3, 4, 5]);

    let own = Dataset::open(std::sync::Arc::new(numbered(0..1, 1))).unwrap();
    assert_eq!(own.serialize().unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
#[allow(unsafe_code)]
fn a_remote_dataset_serves_both_sides_of_a_fork() {
    if folder_from_parent().is_none() {
        return run_in_child(tempfile::tempdir().unwrap().path());
    }
    let server = WebServer::start();
    let dataset = Dataset::open(server.put("t", numbered(0..30_000, 5000))).unwrap();
    let is_whole = |dataset: &Dataset| ids(&dataset.scan()).into_iter().eq(0..30_000);
    assert!(is_whole(&dataset));
    let mut status = -1;
    // SAFETY: no other test runs in this process, and the child leaves without unwinding.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            let passed =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(move || is_whole(&dataset)));
            libc::_exit(i32::from(!matches!(passed, Ok(true))));
        }
        libc::waitpid(child, &raw mut status, 0);
    }
    assert_eq!(status, 0);
    assert!(is_whole(&dataset));
}
