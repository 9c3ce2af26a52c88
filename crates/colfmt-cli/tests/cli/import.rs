use std::fs;

use crate::Folder;
use crate::pipes::with_input;

const ORDERS: &str = include_str!("../../../../samples/orders.csv");
const EVENTS: &str = include_str!("../../../../samples/events.jsonl");

fn folder_with(files: &[(&str, &str)]) -> Folder {
    let folder = Folder::new();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn words(arguments: &str) -> Vec<&str> {
    arguments.split(' ').collect()
}

#[test]
fn text_goes_through_every_format_and_back() {
    let mixed = "{\"x\":1,\"n\":18446744073709551616}\n{\"x\":\"a\",\"n\":null}\n";
    let folder = folder_with(&[("a [1]/O.CSV", ORDERS), ("e.jsonl", EVENTS), ("m.json", mixed)]);
    let events = folder.run(&words("cat e.jsonl -f jsonl"));
    for (source, format, text) in
        [("a [1]/O.CSV", "csv", ORDERS), ("e.jsonl", "jsonl", &events), ("m.json", "jsonl", mixed)]
    {
        for destination in ["o.parquet", "o.arrow", "o.jsonl"] {
            folder.run(&["convert", source, destination, "--overwrite"]);
            assert_eq!(folder.run(&["cat", destination, "-f", format]), text, "{destination}");
        }
    }
}

#[test]
fn files_globs_and_folders_are_united_and_can_be_queried() {
    let folder = folder_with(&[
        ("d/1.csv", "a,b\n1,x\n"),
        ("d/2.tsv", "c\ta\ny\t2.5\n"),
        ("d/_SUCCESS", ""),
    ]);
    for sources in ["d/1.csv d/2.tsv", "d/*.?sv --from csv", "d"] {
        assert_eq!(folder.run(&words(&format!("cat {sources} -f csv"))), "a,b,c\n1.0,x,\n2.5,,y\n");
    }
    assert_eq!(folder.run(&words("cat d/*.csv d/*.tsv -f csv -c c -w a>2")), "c\ny\n");
    assert_eq!(folder.run(&words("schema d --type a=f32")), "a  float32\nb  string\nc  string\n");
}

#[test]
fn standard_input_is_told_by_its_content() {
    let folder = Folder::new();
    for (input, arguments) in
        [("A\n1\n", "cat -"), ("{\"A\":1}", "cat -"), ("A\n1\n", "cat /dev/stdin --from csv")]
    {
        let output =
            with_input(&folder, &words(&format!("{arguments} -f jsonl")), input.as_bytes());
        assert_eq!(String::from_utf8(output.stdout).unwrap(), "{\"A\":1}\n");
    }
}

#[test]
fn text_for_a_table_is_read_as_the_tables_types() {
    let first = "{\"zip\":\"01310\",\"v\":[0.1,2]}";
    let folder = folder_with(&[("1.jsonl", first), ("2.csv", "v,zip\n\"[0.3,4]\",50667\n")]);
    folder.run(&words("table create t.lance 1.jsonl --type v=f32[2]"));
    folder.run(&words("table append t.lance 2.csv"));
    let rows = "{\"zip\":\"01310\",\"v\":[0.1,2.0]}\n{\"zip\":\"50667\",\"v\":[0.3,4.0]}\n";
    assert_eq!(folder.run(&words("cat t.lance -f jsonl")), rows);
}

#[test]
fn notes_name_the_flags_that_settle_them() {
    let folder = folder_with(&[("t.csv", "day;sum\n01.02.2024;1,200\n")]);
    let notes = folder.fail(0, &words("convert t.csv o.parquet"));
    assert!(notes.starts_with("note: t.csv, line 2, column day: kept as text"), "{notes}");
    assert!(notes.contains("--date-format") && notes.contains("--decimal-mark comma"), "{notes}");
    let output =
        folder.attempt(&words("cat t.csv -f csv --date-format %d.%m.%Y --decimal-mark comma"));
    assert_eq!(
        (&output.stdout[..], &output.stderr[..]),
        (&b"day,sum\n2024-02-01,1.2\n"[..], &b""[..])
    );
}

#[test]
fn mistakes_are_named_and_leave_no_output() {
    let folder = folder_with(&[
        ("t.csv", "n\n1\n\u{1b}[2J\n"),
        ("e.jsonl", EVENTS),
        ("t.parquet", ""),
        ("t.txt", ORDERS),
    ]);
    for (status, arguments, named) in [
        (1, "t.csv --type n=i8", "t.csv, line 3, column n: \"\\u{1b}[2J\" is not"),
        (1, "t.txt", "pass --from"),
        (1, "missing.csv", "missing.csv"),
        (1, "no*.csv", "no*.csv"),
        (1, "t.csv t.parquet", "t.parquet: it is not named as CSV"),
        (1, "e.jsonl --null NA", "the source is JSON Lines; leave out --null"),
        (2, "t.csv --type n=number", "f32[256]"),
        (2, "t.csv --encoding ebcdic", "windows-1252"),
        (2, "t.csv --spreadsheet-safe", "is for CSV or TSV output"),
    ] {
        let (sources, flags) = arguments.split_at(arguments.find(" --").unwrap_or(arguments.len()));
        let message = folder.fail(status, &words(&format!("convert {sources} o.parquet{flags}")));
        assert!(message.contains(named), "{message}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 4);
}

#[test]
fn a_csv_file_can_be_made_safe_for_spreadsheets() {
    let folder = folder_with(&[("t.csv", "f,n\n=1+1,-2\n")]);
    folder.run(&words("convert t.csv o.csv --spreadsheet-safe"));
    assert_eq!(
        fs::read_to_string(folder.path().join("o.csv")).unwrap(),
        "\"f\",\"n\"\n\"'=1+1\",-2\n"
    );
}

#[test]
fn a_formula_stops_a_csv_file_until_the_user_chooses_but_not_a_pipe() {
    let text = "f,n\nfine,1\n=1+1,-2\n";
    let folder = folder_with(&[("t.csv", text)]);
    for name in ["o.csv", "o.tsv.gz"] {
        let message = folder.fail(1, &["convert", "t.csv", name]);
        let parts = ["column f", "row 1", "=1+1", "--spreadsheet-safe", "--exact"];
        assert!(parts.iter().all(|part| message.contains(part)), "{message}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    folder.run(&words("convert t.csv o.csv --exact"));
    assert_eq!(fs::read_to_string(folder.path().join("o.csv")).unwrap(), text);
    assert_eq!(folder.run(&words("cat t.csv --format csv")), text);
}

#[test]
fn csv_output_takes_a_delimiter_a_decimal_mark_and_a_codec() {
    let folder = folder_with(&[("t.csv", "s|x\na|1.5\n")]);
    folder.run(&words("convert t.csv t.parquet"));
    let written = |arguments: &str, name: &str| {
        folder.run(&words(&format!("convert {arguments} {name} --overwrite")));
        assert_eq!(folder.run(&["cat", name, "--format", "csv"]), "s,x\na,1.5\n");
        fs::read(folder.path().join(name)).unwrap()
    };
    assert_eq!(written("t.parquet", "o.tsv"), b"s\tx\na\t1.5\n");
    assert_eq!(written("t.parquet --decimal-mark comma", "o.csv"), b"s;x\na;1,5\n");
    assert_eq!(written("t.parquet --delimiter |", "o.csv"), b"s|x\na|1.5\n");
    assert_eq!(written("t.csv --delimiter |", "o.csv"), b"s,x\na,1.5\n");
    assert_eq!(written("t.csv --out-delimiter ;", "o.csv"), b"s;x\na;1.5\n");
    assert!(written("t.parquet --compression gzip:9", "o.csv.gz").starts_with(b"\x1f\x8b"));
    assert!(written("t.parquet", "o.jsonl.zst").starts_with(b"\x28\xb5\x2f\xfd"));
    assert_eq!(folder.run(&words("cat t.parquet -f tsv --decimal-mark comma")), "s\tx\na\t1,5\n");
    folder.fail(2, &words("convert t.parquet n.csv.gz --compression zstd"));
    folder.fail(2, &words("convert t.parquet n.csv --compression gzip"));
}

#[test]
fn a_code_is_not_added_to_a_column_of_integers_unless_its_type_is_given() {
    let folder = folder_with(&[("a.csv", "id,zip\n1,10115\n"), ("b.csv", "id,zip\n2,01067\n")]);
    folder.run(&words("table create t.lance a.csv"));
    for verb in ["append t.lance b.csv", "upsert t.lance b.csv --on id"] {
        let message = folder.fail(1, &words(&format!("table {verb}")));
        assert!(message.contains("b.csv, line 2, column zip: \"01067\""), "{message}");
    }
    folder.run(&words("table append t.lance b.csv --type zip=i64"));
    assert_eq!(folder.run(&words("cat t.lance -f csv")), "id,zip\n1,10115\n2,1067\n");
}

#[test]
fn flags_may_stand_anywhere_among_the_paths() {
    let folder = folder_with(&[("a.csv", "x\n3\n1\n"), ("b.csv", "x\n2\n")]);
    folder.run(&words("convert --overwrite a.csv --sort x b.csv --type x=i8 out.parquet -n 2"));
    assert_eq!(folder.run(&words("cat out.parquet -f csv out.parquet")), "x\n1\n2\n1\n2\n");
    folder.run(&words("table create t.lance a.csv --null NA b.csv"));
    folder.run(&words("table upsert --on x t.lance a.csv --type x=i64 b.csv"));
    folder.run(&words("verify t.lance --json out.parquet"));
}

/// Standard output and standard error of a run whose output is a terminal.
#[allow(unsafe_code)]
fn run_on_terminal(folder: &Folder, line: &str) -> (String, String) {
    use std::io::Read;
    use std::os::fd::FromRawFd;
    use std::ptr::null_mut;

    let [mut screen, mut terminal] = [0; 2];
    // SAFETY: the name and the settings may be null, and each new descriptor gets one owner.
    let [mut screen, terminal] = unsafe {
        assert_eq!(
            libc::openpty(&mut screen, &mut terminal, null_mut(), null_mut(), null_mut()),
            0
        );
        [screen, terminal].map(|descriptor| fs::File::from_raw_fd(descriptor))
    };
    let output =
        folder.command(&words(line)).stdout(terminal.try_clone().unwrap()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    // Other tests' children may hold the terminal open, so a mark tells where the output ends.
    std::io::Write::write_all(&mut &terminal, b"$").unwrap();
    let bytes = std::io::BufReader::new(&mut screen).bytes().map(Result::unwrap);
    let shown = bytes.take_while(|&byte| byte != b'$').collect();
    (String::from_utf8(shown).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn only_a_terminal_gets_types_from_the_start_of_a_file() {
    let text = "{\"x\":1}\n".repeat(20_000) + "{\"x\":0.5,\"late\":true}\n";
    let folder = folder_with(&[("t.jsonl", &text)]);
    let (shown, said) = run_on_terminal(&folder, "cat t.jsonl -n 1 -f csv");
    assert_eq!(shown, "x\r\n1\r\n");
    assert!(said.contains("types come from the start of the file"), "{said}");
    assert_eq!(folder.run(&words("cat t.jsonl -n 1 -f csv")), "x,late\n1.0,\n");
    for (flags, expected) in
        [("-c x,late", "x,late\r\n1.0,\r\n"), ("-w x<1", "x,late\r\n0.5,true\r\n")]
    {
        let line = format!("cat t.jsonl -n 1 -f csv {flags}");
        assert_eq!(run_on_terminal(&folder, &line), (expected.to_owned(), String::new()));
    }
}

#[test]
fn text_has_no_pruning_to_explain() {
    let said = folder_with(&[("t.csv", "x\n1\n")]).fail(0, &words("cat t.csv -w x=1 --explain"));
    assert_eq!(said, "CSV has no index or statistics, so it was read in order\n");
}
