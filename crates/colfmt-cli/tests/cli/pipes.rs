use std::io::{Read, Write};

use crate::*;

pub fn with_input(folder: &Folder, arguments: &[&str], input: &[u8]) -> Output {
    let (source, mut sink) = std::io::pipe().unwrap();
    sink.write_all(input).unwrap();
    drop(sink);
    folder.command(arguments).stdin(source).output().unwrap()
}

#[test]
fn one_command_reads_what_another_streams() {
    let folder = Folder::with_sample(30_000);
    let mut producer = folder.command(&["cat", "t.parquet", "--format", "ipc"]);
    let mut producer = producer.stdout(Stdio::piped()).spawn().unwrap();
    let mut consumer = folder.command(&["cat", "-", "--format", "jsonl"]);
    let rows = consumer.stdin(producer.stdout.take().unwrap()).output().unwrap();
    assert!(producer.wait().unwrap().success() && rows.status.success());
    let row = |i: i64| {
        format!(r#"{{"id":{i},"text":"row {i}","meta":{{"source":"web","rank":{}}}}}"#, -i)
    };
    assert!(String::from_utf8(rows.stdout).unwrap().lines().eq((0..30_000).map(row)));
}

#[test]
fn a_consumer_that_leaves_ends_the_command_quietly() {
    let folder = Folder::new();
    folder.save_parquet("t.parquet", &sample(20_000));
    for format in ["table", "csv", "jsonl", "ipc"] {
        let arguments = [&["cat", "--format", format], &["t.parquet"; 20][..]].concat();
        let mut command = folder.command(&arguments);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]), "{format}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_a_failure() {
    let folder = Folder::with_sample(10);
    for format in ["table", "csv", "jsonl", "ipc"] {
        let full = File::options().write(true).open("/dev/full").unwrap();
        let output =
            folder.command(&["cat", "t.arrow", "-f", format]).stdout(full).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{format}");
    }
}

#[test]
fn a_failure_at_the_start_or_later_reaches_the_next_command() {
    let folder = Folder::with_sample(10);
    for sources in [&["missing.parquet"][..], &["t.arrow", "missing.parquet"]] {
        let first = folder.attempt(&[&["cat", "--format", "ipc"], sources].concat());
        let second = with_input(&folder, &["cat", "-", "--format", "csv"], &first.stdout);
        assert_eq!((first.status.code(), second.status.code()), (Some(1), Some(1)));
        let message = String::from_utf8(second.stderr).unwrap();
        assert!(message.starts_with("error: standard input: "), "{message}");
        assert!(message.contains("cut short by its producer: missing.parquet"), "{message}");
    }
}

#[test]
fn a_stream_without_its_end_or_with_more_after_it_is_a_failure() {
    let folder = Folder::with_sample(10);
    let stream = folder.attempt(&["cat", "t.arrow", "--format", "ipc"]).stdout;
    for (input, cause) in
        [(&stream[..stream.len() - 8], "cut short"), (&stream.repeat(2), "more data")]
    {
        let output = with_input(&folder, &["cat", "-"], input);
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8(output.stderr).unwrap().contains(cause));
    }
}
